"""Inference against published answers and on held-out real data."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import hdscale
from hdscale import infer, simulate

PIPELINES = Path(__file__).parents[2] / "pipelines"


@pytest.mark.parametrize("name", ["CSP_12", "Grids_12", "ObjectDetection_11", "Promedus_24", "Segmentation_11"])
def test_marginals_match_the_published_ones(name, data, tmp_path):
    path = data / "uai" / f"{name}.uai"
    found = infer(path, f"{path}.evid")
    assert found.attrs["exact"] == (name != "ObjectDetection_11")
    hdscale.export(found, tmp_path / "ours.MAR")
    ours, published = (
        np.array(Path(file).read_text().split()[1:], float) for file in (tmp_path / "ours.MAR", f"{path}.MAR")
    )
    np.testing.assert_allclose(ours, published, atol=1e-5 if found.attrs["exact"] else 0.04)


@pytest.mark.filterwarnings("ignore::hdscale.errors.ConvergenceWarning")
def test_the_frame_error_rate_is_the_published_one(data):
    """117 of 621 frames had an error in their message, which is half of the bits."""
    code = hdscale.code_model(data / "ldpc" / "MACKAY_4000_8000.alist", noise=10 ** (-1.5 / 20))
    simulated = simulate.transmission(code, 600)
    found = infer(code, simulated.data, "map", max_iter=20)
    wrong = found["assignment"].values != simulated.truth["states"].values
    assert abs(wrong[:, :4000].any(axis=1).mean() - 0.188) < 3 * np.sqrt(0.188 * 0.812 * (1 / 600 + 1 / 621))
    np.testing.assert_array_equal(found["row_converged"], ~wrong.any(axis=1))


def test_the_chain_reads_better_than_letter_by_letter(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["", str(data / "ocr" / "letters.npz"), "words"])
    runpy.run_path(PIPELINES / "handwriting_words.py", run_name="__main__")
    hdscale.run_pipeline(PIPELINES / "handwriting.yaml")
    letters = np.load("words/test_letters.npy")
    written = letters >= 0
    pixels = np.load("words/test_pixels.npy")[written]
    probability = hdscale.read_model("handwriting/chain.zarr")["probabilities"].values
    counts = np.bincount(np.load("words/train_letters.npy").ravel() + 1)
    log_likelihoods = pixels @ np.log(probability).T + (1 - pixels) @ np.log1p(-probability).T
    alone = np.argmax(np.log(counts[1:]) + log_likelihoods, axis=1)
    read = np.load("handwriting/letters.npy")
    assert (read[~written] == -1).all()
    assert (read != letters)[written].mean() < (alone != letters[written]).mean() - 0.05


@pytest.mark.filterwarnings("ignore::hdscale.errors.HdscaleWarning")
def test_hidden_votes_are_predicted_better_than_by_the_party(data, tmp_path):
    table = hdscale.ingest(data / "votes" / "S109_votes.csv", tmp_path / "votes.zarr").compute()
    votes = np.where(table.values, table.values, np.nan)
    party = table["party"].values
    test = np.arange(len(table)) % 5 == 0
    hidden = (np.random.default_rng(0).random(votes.shape) < 0.2)[test] & ~np.isnan(votes[test])
    visible = np.where(hidden, np.nan, votes[test])
    found = infer(
        hdscale.select_graph(votes[~test]), visible, method="loopy", truth=np.where(hidden, votes[test], np.nan)
    )
    majority = np.sign(np.nan_to_num(visible) @ ((party[:, None] == party) + 1e-3))
    assert found.attrs["error_rate"] < 0.9 * (majority != votes[test])[hidden].mean()
