"""Builds a lexicon from word lists and training posts."""
