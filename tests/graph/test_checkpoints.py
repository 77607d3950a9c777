"""An interrupted graph goes on from the blocks of nodes that it had finished."""

import pytest

import hdscale
from hdscale.execution import checkpoint
from hdscale.graph import parallel
from hdscale.graph.neighborhoods import BlockFitter
from tests.references import assert_same_graph, spins


def test_finished_blocks_are_not_fitted_again(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "INTERVAL", 0)
    monkeypatch.setattr(parallel, "_MOST_BLOCK_NODES", 1)
    table = spins(300, 60)
    out = tmp_path / "graph.zarr"
    fitted = []
    real_fit = BlockFitter.fit

    def fail_at_node(node):
        def fit(self, block, folds):
            if block[0] >= node:
                raise RuntimeError("killed")
            fitted.append(block[0])
            return real_fit(self, block, folds)

        monkeypatch.setattr(BlockFitter, "fit", fit)
        fitted.clear()

    for data, options, reused in ((table, {}, True), (table[::-1], {}, False), (table, {"penalty": 0.1}, False)):
        fail_at_node(59)
        with pytest.raises(RuntimeError):
            hdscale.select_graph(table, out=out)
        fail_at_node(60)
        fit = hdscale.select_graph(data, out=out, **options)
        assert (len(fitted) < 60) == reused
        assert_same_graph(fit, hdscale.select_graph(data, **options))
        assert [path.name for path in tmp_path.iterdir()] == ["graph.zarr"]
