"""SLAF, which extracts quadruples."""
