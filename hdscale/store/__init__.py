"""Matrices, their labels, and the Zarr stores that hold them and their results."""
