"""The sparse factor solver: a nuclear-norm fit to the observed entries of a matrix, kept as two thin factors.

`solver.py` decides what to do next, and `iterate.py` does it to the current factors. Each of those steps is one or two
passes over the blocks that `ratings.py` loads; `passes.py` says what a block does in them, and its loops over the
entries are in `hdscale.linalg.kernels.sweeps`. `proximal.py` is the textbook method for the same problem.
"""
