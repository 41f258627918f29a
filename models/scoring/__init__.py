"""Runs trained models over features."""
