"""Scoring in 8-bit integers, which x86 CPUs multiply twice as fast as their best floating point."""
