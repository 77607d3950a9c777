"""The compiled loops of matrix products, of small linear systems and of the sparse factor solver.

They index with unsigned integers where it matters, which spares Numba its test for negative indices.
"""
