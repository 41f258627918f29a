"""Characters, normal forms and syllables, in any language."""
