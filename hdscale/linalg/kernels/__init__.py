"""The compiled loops of matrix products and of the sparse factor solver."""
