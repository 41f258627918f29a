"""From a crawler's files to stored posts."""
