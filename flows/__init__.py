"""The DAGs, the deployments and the command line: what happens in which order."""
