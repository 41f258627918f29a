"""Finds a lexicon's terms in posts."""
