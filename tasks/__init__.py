"""Thin Prefect tasks, the predictor, and all contact with MLflow."""
