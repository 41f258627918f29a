"""The commands, by subject. Each imports heavy libraries only when it runs, so that help and errors come at once."""
