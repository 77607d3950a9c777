"""The sparse factor solver: a nuclear-norm fit to the observed entries of a matrix."""
