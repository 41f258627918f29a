"""Moderators' reviews of posts and terms."""
