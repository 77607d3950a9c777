"""The set-up that the low-rank solvers share gives the same answers in either orientation."""

import numpy as np
import pytest
import scipy.sparse

import hdscale
from tests.references import corrupted


def test_every_solver_gives_the_data_one_fingerprint():
    table = corrupted(20, 40, noise=0.1)[0]
    fits = [
        hdscale.partial_svd(table, 2),
        hdscale.partial_svd(scipy.sparse.csr_array(table), 2),
        hdscale.complete(table, penalty=3),
        hdscale.decompose(table),
        hdscale.decompose(table, sparsity="rows", penalty=3, sparse_penalty=2.5),
    ]
    assert len({fit.attrs["fingerprint"] for fit in fits}) == 1


@pytest.mark.parametrize("shape", [(20, 60), (60, 20)])
def test_factors_come_back_along_the_datas_axes_with_fixed_signs(shape):
    table = corrupted(*shape, noise=0.1)[0]
    for fit in (hdscale.partial_svd(table, 2), hdscale.complete(table, penalty=3), hdscale.decompose(table)):
        assert (len(fit["u"]), len(fit["v"])) == shape
        assert (np.sum(fit["v"].values ** 3, axis=0) > 0).all()
