"""Compiling Python functions to machine code with Numba, and the SIMD vector type that the compiled code uses.

- `compiling` has the two decorators, `kernel` and `helper`, and `caching` keeps the machine code between runs.
- `vectors` has the vector type, its arithmetic, and aligned arrays to load vectors from.
- `pointers` and `exp_log` serve kernels that are written once and run on either single numbers or vectors.
"""
