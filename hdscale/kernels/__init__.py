"""Numba kernels: plain arrays in and out, one thread each, the GIL released."""
