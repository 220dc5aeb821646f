"""Learning a model from an archive."""
