"""Sparse stores that grow by immutable parts, which are merged when they are read."""
