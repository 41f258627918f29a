"""Alerts: short messages to the team about a failed night or a spike of hate."""
