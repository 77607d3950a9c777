import ctypes
import sys
import time

import numpy as np
from exchange import serve


def skglm_ising(x, penalties, nodes):
    from skglm import SparseLogisticRegression

    x, start = np.asfortranarray(x), 0.0
    for at, node in enumerate([nodes[0], *nodes]):
        own = x[:, int(node)].copy()
        x[:, int(node)] = 0
        SparseLogisticRegression(alpha=penalties / 2, tol=5e-5).fit(x, own)
        x[:, int(node)] = own
        # The first fit only compiles.
        start = start if at else time.perf_counter()
    return {"seconds": time.perf_counter() - start}


def sklearn_gaussian(x, penalties, nodes):
    """Coordinate descent on one shared Gram matrix, whose time is returned apart."""
    from sklearn.linear_model import lasso_path

    x, start = np.asfortranarray(x, np.float32), time.perf_counter()
    gram = np.ascontiguousarray(x.T @ x)
    shared, start = time.perf_counter() - start, time.perf_counter()
    for node in nodes.astype(int):
        own = gram[node].copy()
        gram[node], gram[:, node] = 0, 0
        lasso_path(
            x,
            x[:, node],
            alphas=np.atleast_1d(penalties),
            precompute=gram,
            Xy=gram[node] + own * (np.arange(len(own)) != node),
            check_input=False,
        )
        gram[node], gram[:, node] = own, own
    return {"seconds": time.perf_counter() - start, "shared": shared}


def cmfrec(rows, columns, values, penalty, rank, sweeps):
    import scipy.sparse
    from cmfrec import CMF

    ratings = scipy.sparse.coo_matrix((values.astype(np.float32), (rows.astype(np.int32), columns.astype(np.int32))))
    model = CMF(
        k=int(rank),
        lambda_=penalty,
        center=False,
        user_bias=False,
        item_bias=False,
        niter=int(sweeps),
        nthreads=2,
        use_float=True,
        finalize_chol=False,
        precompute_for_predictions=False,
        verbose=False,
    )
    start = time.perf_counter()
    model.fit(ratings)
    return {"seconds": time.perf_counter() - start, "left": model.A_, "right": model.B_}


def libmf(rows, columns, values, test_rows, test_columns, test_values, settings):
    """Each row of `settings` is a rank, an l2 cost and a number of epochs."""
    integer, real, pointer = ctypes.c_int, ctypes.c_float, ctypes.c_void_p

    def structure(*kinds):
        return type("Structure", (ctypes.Structure,), {"_fields_": [(f"f{at}", kind) for at, kind in enumerate(kinds)]})

    library = ctypes.CDLL(f"{sys.prefix}/libmf.so")
    library.mf_train.restype = ctypes.POINTER(structure(*[integer] * 4, real, *[ctypes.POINTER(real)] * 2))
    nodes = np.rec.fromarrays([rows, columns, values], formats="i4,i4,f4")
    shape = int(max(rows.max(), test_rows.max())) + 1, int(max(columns.max(), test_columns.max())) + 1
    problem = structure(integer, integer, ctypes.c_longlong, pointer)(*shape, len(nodes), nodes.ctypes.data)
    parameters, seconds, errors = structure(*[integer] * 5, *[real] * 5, *[ctypes.c_bool] * 3), [], []
    for rank, cost, epochs in settings:
        start = time.perf_counter()
        chosen = parameters(0, int(rank), 2, 20, int(epochs), 0, cost, 0, cost, 0.1, False, True, True)
        model = library.mf_train(ctypes.byref(problem), chosen).contents
        seconds.append(time.perf_counter() - start)
        left, right = (
            np.ctypeslib.as_array(side, (size, model.f3))
            for side, size in zip((model.f5, model.f6), shape, strict=True)
        )
        predicted = np.einsum("ij,ij->i", left[test_rows.astype(int)], right[test_columns.astype(int)])
        errors.append(np.sqrt(np.mean((np.nan_to_num(predicted, nan=model.f4).clip(1, 5) - test_values) ** 2)))
    return {"seconds": seconds, "rmse": errors}


def pyrpca(y, tol=1e-7):
    from pyrpca import rpca_pcp_ialm

    start = time.perf_counter()
    low_rank, _ = rpca_pcp_ialm(y, max(y.shape) ** -0.5, tol=tol, verbose=False)
    return {"seconds": time.perf_counter() - start, "low_rank": low_rank}


def altproj(y, rank, tol):
    """AccAltProj, with its subtraction of column means switched off."""
    from unittest import mock

    from rpca import RobustPCA

    model, start = RobustPCA(n_components=int(rank), tol=tol, max_iter=200, verbose=False), time.perf_counter()
    with mock.patch("numpy.mean", lambda values, axis: np.zeros(values.shape[1])):
        model.fit(y)
    return {"seconds": time.perf_counter() - start, "low_rank": model.low_rank_}


def gglasso(sample, penalty, latent_penalty, tol):
    from gglasso.solver.single_admm_solver import ADMM_SGL

    # The first call only compiles.
    for matrix in (sample[:5, :5].copy(), sample):
        start = time.perf_counter()
        found, _ = ADMM_SGL(
            matrix, penalty, np.eye(len(matrix)), latent=True, mu1=latent_penalty, tol=tol / 100, rtol=tol
        )
    seconds, sparse, low = time.perf_counter() - start, found["Theta"], found["L"]
    objective = np.vdot(sample, sparse - low) - np.linalg.slogdet(sparse - low)[1] + latent_penalty * np.trace(low)
    return {"seconds": seconds, "objective": objective + penalty * (np.abs(sparse).sum() - np.trace(sparse))}


serve(skglm_ising, sklearn_gaussian, cmfrec, libmf, pyrpca, altproj, gglasso)
