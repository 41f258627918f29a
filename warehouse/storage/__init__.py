"""Atomic commits of Parquet files, locks and migrations."""
