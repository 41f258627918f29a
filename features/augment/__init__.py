"""Makes extra texts for training."""
