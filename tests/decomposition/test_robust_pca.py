"""Robust PCA on samples with a few corrupted rows."""

import numpy as np
import pandas as pd
import pytest

import hdscale


@pytest.mark.parametrize("width", [3, 40])
def test_a_few_corrupted_rows_turn_plain_pca_but_not_this_one(width):
    random = np.random.default_rng(0)
    axes = np.linalg.qr(random.normal(size=(width, 2)))[0].T
    clean = 50 + random.normal(0, 5, (300, 1)) * axes[0] + random.normal(0, 0.2, (300, width))
    table = pd.DataFrame(clean).add_prefix("sample", axis=0)
    table.iloc[:8] = 50 + 60 * axes[1] + random.normal(0, 3, (8, width))
    fit = hdscale.robust_pca(table)
    assert (
        abs(np.linalg.svd(table - table.mean())[2][0] @ axes[0])
        < 0.3
        < 0.999
        < abs(fit["components"].values[0] @ axes[0])
    )
    assert fit["row"].values[fit["outlier"]].tolist() == [f"sample{number}" for number in range(8)]
    assert fit["explained_variance"][0] == pytest.approx(np.var(clean[8:] @ axes[0], ddof=1), rel=0.01)
    np.testing.assert_allclose(
        fit["mean"].values + fit["scores"].values[8:] @ fit["components"].values, clean[8:], atol=1
    )
    assert "8 rows are outlying" in "".join(hdscale.summarise(fit))
