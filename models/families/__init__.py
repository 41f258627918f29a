"""One model for each paper."""
