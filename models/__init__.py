"""Model families, one trainer, one scorer, metrics and bundles."""
