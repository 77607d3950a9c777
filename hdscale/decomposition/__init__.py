"""Splitting a matrix into a low-rank part and a sparse part, robust PCA, and the partial SVD.

To follow `decompose`, read the files in this order:

    api.py                   the public functions
    fit.py                   the steps of one fit
    problem.py               the data as blocks of rows, within the memory budget
    automatic_penalties.py   penalties from an estimate of the noise
    continuation.py          the solver's outer loops, which lower the penalties and decide when to stop
    proximal_gradient.py     one step of the solver, and the proof of its duality gap (see duality_gap.py)
    passes.py                the work that a step does on one block, with its inner loops in kernels/huber.py
    final_pass.py            the sparse part and the other arrays of the result
"""
