"""The per-token inputs beside the token ids."""
