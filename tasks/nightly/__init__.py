"""The steps of a scoring run."""
