"""The Prefect and MLflow servers that a command talks to."""
