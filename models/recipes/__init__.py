"""The recipe's schema, its loader and the built-in recipes."""
