"""All contact with MLflow's runs and model registry."""
