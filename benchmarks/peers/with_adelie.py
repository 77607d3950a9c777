import time

import adelie
import numpy as np
from exchange import serve


def regress(x, penalties, nodes, binary, tol):
    """Each of some nodes on all the others, in float32; the node's own column is zeroed, which costs no copy."""
    x = np.asfortranarray(x, np.float32)
    path = (np.atleast_1d(penalties) / (2 if binary else 1)).astype(np.float32)
    coefs, intercepts, start = [], [], time.perf_counter()
    for node in nodes.astype(int):
        own = x[:, node].copy()
        x[:, node] = 0
        model = adelie.glm.binomial((own > 0).astype(np.float32)) if binary else adelie.glm.gaussian(own)
        state = adelie.grpnet(x, model, lmda_path=path, tol=tol, irls_tol=tol, early_exit=False, progress_bar=False)
        x[:, node] = own
        coefs.append(state.betas[-1])
        intercepts.append(state.intercepts[-1])
    seconds, scale = time.perf_counter() - start, 2 if binary else 1
    return {
        "seconds": seconds,
        "coef": [row.toarray() / scale for row in coefs],
        "intercept": np.divide(intercepts, scale),
    }


serve(regress)
