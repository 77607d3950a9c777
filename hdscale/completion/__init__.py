"""Matrix completion by the nuclear norm, and the uses of a fitted model.

`api.complete` reads the observed entries (`observed.py`) and gives them to `fit.CompletionProblem`. That chooses the
penalty (`validation.py`) and runs the solver in `hdscale.linalg.factorization`, whose loops over the entries are in
`hdscale.linalg.kernels.sweeps`. The other public functions load a result as a `model.Model` and predict with it.
"""
