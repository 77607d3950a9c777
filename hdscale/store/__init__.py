"""Labelled matrices, and the Zarr stores that hold them and the results of fits.

The manual's page on storage describes the format. The modules fall into four groups:

- Matrices as the methods see them, dense or sparse, with their labels, and cut into blocks of rows.
- `files`: paths and URLs, listing and downloading inputs, locks, and replacing an output safely.
- `format`: writing and opening stores of arrays, matrices and results.
- `appended`: stores that are made of parts that are merged when they are read.
"""
