"""Turns every kind of input into a `store.matrix.Matrix`. Start at `source.as_matrix`.

An array, a video or a Zarr store is a matrix already, and goes straight through `arrays` or a module of `formats`.
A table takes two steps. `formats` or `dataframes` opens it as a `Table`, and `layouts` decides whether it has a line
for each entry or for each row, and builds the matrix. `tables` holds what the two steps share.

Readers know no command or method. A caller says what it needs of the matrix through `options.Purpose`.
"""
