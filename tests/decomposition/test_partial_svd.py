"""The partial SVD, compared with a dense SVD over spectra, shapes and kinds of input."""

import dask.array as da
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import hdscale


def with_spectrum(values, rows=500):
    random = np.random.default_rng(0)
    left, right = (np.linalg.qr(random.normal(size=(size, len(values))))[0] for size in (rows, len(values)))
    return (left * values) @ right.T


def assert_matches_dense_svd(fit, dense, tol=1e-4):
    u, s, v = (fit[name].values.astype(float) for name in "usv")
    assert fit.attrs["converged"]
    np.testing.assert_allclose(s, np.linalg.svd(dense, compute_uv=False)[: len(s)], rtol=tol)
    for residual in (dense @ v - u * s, dense.T @ u - v * s):
        assert (np.linalg.norm(residual, axis=0) <= 1.5 * tol * s).all()
    np.testing.assert_allclose(u.T @ u, np.eye(len(s)), atol=10 * tol)


SPECTRA = {
    "flat": np.linspace(1, 0.9, 300),
    "steep": np.append(np.geomspace(1e4, 1, 20), np.linspace(0.95, 0.5, 280)),
    "dominant": np.append(1e4, np.linspace(1, 0.5, 299)),
    "repeated": np.repeat([3.0, 2.0, 1.0], 100),
    "tiny": 1e-20 * np.linspace(1, 0.1, 300),
}


@pytest.mark.parametrize("spectrum", SPECTRA)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_matches_a_dense_svd(spectrum, dtype):
    matrix = with_spectrum(SPECTRA[spectrum]).astype(dtype)
    assert_matches_dense_svd(hdscale.partial_svd(matrix, 20), matrix.astype(float))


@given(
    seed=st.integers(0, 10**6),
    rows=st.integers(1, 400),
    columns=st.integers(1, 400),
    k=st.integers(1, 40),
    sparse=st.booleans(),
    added=st.integers(0, 2),
)
def test_any_shape_dense_or_sparse_plus_low_rank(seed, rows, columns, k, sparse, added):
    random = np.random.default_rng(seed)
    matrix = random.normal(size=(rows, columns)) * (
        (random.random((rows, columns)) < 0.3) | np.eye(rows, columns, dtype=bool)
    )
    plus = random.normal(size=(rows, added)), random.normal(size=(columns, added))
    fit = hdscale.partial_svd(
        scipy.sparse.csr_array(matrix) if sparse else matrix, min(k, rows, columns), plus=plus if added else None
    )
    assert_matches_dense_svd(fit, matrix + plus[0] @ plus[1].T)


@pytest.mark.parametrize("chunks", [((100, 37, 363), (300,)), ((500,), (7, 293)), (64, 64)])
def test_dask_blocks_out_of_core(chunks, starved):
    matrix = with_spectrum(0.9 ** np.arange(300))
    starved(2**20)
    assert_matches_dense_svd(hdscale.partial_svd(da.from_array(matrix, chunks), 5), matrix)


def test_dask_blocks_of_sparse_chunks(tmp_path):
    matrix = scipy.sparse.random_array((400, 200), density=0.1, rng=0)
    hdscale.ingest(matrix, tmp_path / "m.zarr", absent="zero")
    for data in (hdscale.open_matrix(tmp_path / "m.zarr", sparse=True), tmp_path / "m.zarr"):
        assert_matches_dense_svd(hdscale.partial_svd(data, 5), matrix.toarray())


def test_a_warm_start_saves_passes():
    matrix = with_spectrum(SPECTRA["flat"])
    cold = hdscale.partial_svd(matrix, 10)
    moved = matrix + 1e-5 * np.random.default_rng(1).normal(size=matrix.shape)
    warm = hdscale.partial_svd(moved, 10, warm_start=cold)
    assert_matches_dense_svd(warm, moved)
    assert warm.sizes["iteration"] < cold.sizes["iteration"] / 2


def test_more_triplets_than_the_rank():
    fit = hdscale.partial_svd(with_spectrum(np.append([3.0, 2.0], np.zeros(298))), 6)
    np.testing.assert_allclose(fit["s"], [3, 2, 0, 0, 0, 0], atol=1e-5)
    np.testing.assert_allclose(fit["u"].values.T @ fit["u"].values, np.eye(6), atol=1e-5)


@pytest.mark.parametrize("plus", [1, (1, 2), "ab", (np.ones(3),)])
def test_plus_must_be_a_pair_of_arrays(plus):
    with pytest.raises(hdscale.InputError, match="plus must be two finite arrays"):
        hdscale.partial_svd(np.eye(3), 2, plus=plus)
