"""The compiled loops of the decomposition."""
