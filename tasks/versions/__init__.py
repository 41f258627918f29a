"""The ways to make and measure a model version."""
