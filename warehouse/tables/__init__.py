"""The definition of every table."""
