"""The stored format: Zarr stores of matrices and results, written whole and opened with checks."""
