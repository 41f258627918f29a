"""Labelled posts: public corpora, a team's own file, and splits."""
