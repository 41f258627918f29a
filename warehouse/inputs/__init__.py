"""What training reads: examples, windows and the featurizer's files."""
