"""Asks an LLM for proxy labels and definitions."""
