"""The networks that turn tokens into vectors."""
