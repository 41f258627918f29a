"""Forgetting, retention and compaction."""
