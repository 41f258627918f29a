"""Text to columns, by one path for training and scoring."""
