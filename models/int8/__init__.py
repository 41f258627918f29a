"""Scoring in 8-bit integers, which CPUs with VNNI multiply twice as fast as bf16."""
