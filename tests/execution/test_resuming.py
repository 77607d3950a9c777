"""An interrupted fit resumes from its checkpoint, and never from one that is damaged or belongs to another fit."""

import pickle
import zipfile
from pathlib import Path

import dask
import numpy as np
import pytest
import xarray as xr

import hdscale
from hdscale.execution import checkpoint
from hdscale.execution.checkpoint import Checkpoint
from hdscale.execution.journal import Resumable
from hdscale.execution.progress import listen_to_progress
from hdscale.store import blocks
from tests.fits import assert_same_fit, at_event, interrupt
from tests.references import holey

simulate = hdscale.simulate


def ratings():
    return simulate.ratings(400, 120, 12_000).data


def corrupted(**options):
    return simulate.low_rank_sparse(300, 60, rank=3, **options).data.values


JOURNALED = {
    "automatic completion": lambda **k: hdscale.complete(ratings(), **k),
    "capped completion": lambda **k: hdscale.complete(ratings(), penalty=3, max_rank=6, **k),
    "warm completion": lambda **k: hdscale.complete(holey(90, 70), penalty=2, warm_start=EARLIER[0], **k),
    "proximal": lambda **k: hdscale.complete(holey(60, 50), penalty=3, method="proximal", tol=1e-3, **k),
    "robust ratings": lambda **k: hdscale.decompose(ratings(), sparsity="rows", **k),
    "automatic decomposition": lambda **k: hdscale.decompose(corrupted(noise=0.1), **k),
    "exact decomposition": lambda **k: hdscale.decompose(corrupted(), exact=True, **k),
    "bounded decomposition": lambda **k: hdscale.decompose(corrupted(), penalty=9, spikiness=450, tol=1e-3, **k),
    "latent graph": lambda **k: hdscale.latent_graph(simulate.gaussian(800, 30).data, **k),
}
EARLIER = []


@pytest.fixture(autouse=True, scope="module")
def earlier_model():
    with listen_to_progress(lambda _: None):
        EARLIER[:] = [hdscale.complete(holey(90, 70), penalty=6)]


@pytest.fixture
def solver_calls(monkeypatch):
    """The names of the journaled methods that really ran, and were not replayed."""
    names = []
    original = Resumable._call_or_replay

    def record(self, name, call):
        def recorded_call():
            names.append(name)
            return call()

        return original(self, name, recorded_call)

    monkeypatch.setattr(Resumable, "_call_or_replay", record)
    return names


def count_events(fit):
    events = []
    with listen_to_progress(events.append):
        return fit(), len(events)


@pytest.mark.parametrize("name", JOURNALED)
def test_a_resumed_fit_goes_on_exactly_from_any_point(tmp_path, solver_calls, name):
    fit, out = JOURNALED[name], tmp_path / "fit.zarr"
    expected, events = count_events(fit)
    uninterrupted_calls = len(solver_calls)
    for stop in sorted({2, events // 4, events // 2, 3 * events // 4, events - 1} - {0}):
        solver_calls.clear()
        with pytest.raises(KeyboardInterrupt), at_event(stop, interrupt):
            fit(out=out)
        resumed = fit(out=out)
        # BLAS rounds by its operands' layout in memory, which a checkpoint does not keep.
        xr.testing.assert_allclose(resumed, expected, rtol=1e-11, atol=1e-13)
        assert resumed.attrs["gap"] == pytest.approx(expected.attrs["gap"], rel=1e-6)
        assert len(solver_calls) == uninterrupted_calls
        assert list(tmp_path.iterdir()) == [out]


@pytest.mark.parametrize("name", ["automatic completion", "automatic decomposition", "bounded decomposition"])
@pytest.mark.parametrize("finely_first", [True, False])
def test_a_fit_resumes_with_other_memory_and_threads(tmp_path, monkeypatch, solver_calls, name, finely_first):
    fit, out = JOURNALED[name], tmp_path / "fit.zarr"
    expected, events = count_events(fit)
    uninterrupted_calls = len(solver_calls)

    def cut(finely):
        monkeypatch.setattr(blocks, "_MOST_CELLS", 2500 if finely else 2**27)
        monkeypatch.setattr(blocks, "_MOST_ENTRIES", 1700 if finely else 2**23)
        return dask.config.set(num_workers=3 if finely else 1)

    with cut(finely_first), pytest.raises(KeyboardInterrupt), at_event(2 * events // 3, interrupt):
        fit(out=out)
    solver_calls.clear()
    with cut(not finely_first):
        assert_same_fit(fit(out=out), expected)
    assert len(solver_calls) < 0.7 * uninterrupted_calls


def test_an_svd_resumes_from_its_best_vectors(tmp_path):
    table = np.random.default_rng(0).standard_normal((700, 400))
    with pytest.raises(KeyboardInterrupt), at_event(6, interrupt):
        hdscale.partial_svd(table, 5, out=tmp_path / "s.zarr")
    events = []
    with listen_to_progress(events.append):
        fit = hdscale.partial_svd(table, 5, out=tmp_path / "s.zarr")
    assert events[0].done == 7
    np.testing.assert_allclose(fit["s"], np.linalg.svd(table, compute_uv=False)[:5], rtol=1e-6)


def interrupted(out, table, **options):
    with pytest.raises(KeyboardInterrupt), at_event(8, interrupt, ["sweeps"]):
        hdscale.complete(table, out=out, **options)
    return next(Path(f"{out}.partial").glob("checkpoint-*.zip"))


def changed_at(table, place):
    table = table.copy()
    table[tuple(np.argwhere(~np.isnan(table))[place])] += 1
    return table


def test_a_checkpoint_of_other_data_or_options_is_never_used(tmp_path, caplog):
    table, out = holey(60, 50), tmp_path / "m.zarr"
    # Among twenty entries, some are held out for validation.
    others = [(changed_at(table, place), {}) for place in range(20)]
    others += [(table[::-1], {}), (table, {"seed": 1}), (table, {"weighting": 0}), (table, {"warm_start": EARLIER[0]})]
    saved = interrupted(out, table)
    content = saved.read_bytes()
    for data, options in [*others, (table, {})]:
        assert "resuming" not in caplog.text
        saved.parent.mkdir(exist_ok=True)
        saved.write_bytes(content)
        hdscale.complete(data, out=out, **options)
    assert "resuming" in caplog.text


@pytest.mark.parametrize("damage", [lambda b: b[: len(b) // 2], lambda b: b[:900] + bytes([b[900] ^ 4]) + b[901:]])
def test_a_damaged_checkpoint_is_ignored(tmp_path, caplog, damage):
    table, out = holey(60, 50), tmp_path / "m.zarr"
    saved = interrupted(out, table)
    saved.write_bytes(damage(saved.read_bytes()))
    xr.testing.assert_identical(hdscale.complete(table, out=out), hdscale.complete(table))
    assert "resuming" not in caplog.text


def test_a_checkpoint_cannot_name_code_to_run(tmp_path):
    slot = Checkpoint(tmp_path).slot_for("x")
    slot.offer(lambda: [("value", 1)], now=True)
    with zipfile.ZipFile(next(tmp_path.iterdir()), "w") as archive:
        archive.writestr("value", pickle.dumps(print))
    with pytest.raises(pickle.UnpicklingError, match=r"builtins\.print"):
        slot.load()


def test_a_fit_outlives_a_disk_that_refuses_its_checkpoints(tmp_path, monkeypatch, caplog):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(checkpoint, "INTERVAL", 0)
    monkeypatch.setattr(checkpoint, "_write", full)
    assert hdscale.complete(holey(60, 50), out=tmp_path / "m.zarr").attrs["certified"]
    assert caplog.text.count("No space left") == 1


def test_a_stream_resumes_up_to_its_first_damaged_piece(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "INTERVAL", 0)
    starts = []

    def produce(done):
        starts.append(done)
        return range(done, 9)

    assert list(Checkpoint(tmp_path).resume_sequence(produce)) == list(range(9))
    Checkpoint(tmp_path).slot_for(6).remove()
    assert (
        list(Checkpoint(tmp_path).resume_sequence(produce))
        == list(Checkpoint(tmp_path).resume_sequence(produce))
        == list(range(9))
    )
    assert starts == [0, 6, 9]
