"""Builds versioned lexicons from training posts and word lists."""
