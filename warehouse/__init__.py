"""Record types, table schemas, the atomic store, ingest, corpora and splits."""
