"""Finds new terms in the scored crawl."""
