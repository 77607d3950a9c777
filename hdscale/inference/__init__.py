"""Marginals and most probable states of graphical models, by message passing.

`infer` in `api.py` goes through these files in turn:

1. `loading` gives the model as a Dataset, which `models` and `families` describe.
2. `evidence` and `batch` turn the evidence into a batch of cases, and `likelihoods` says what its numbers mean.
3. `discrete` unrolls the model into a factor graph, for which `plan` chooses an algorithm and so a kernel in
   `kernels/`. A Gaussian model goes to `gaussian` instead.
4. `blockwise` runs the solver on each block of cases, and `labelling` builds the result.
"""
