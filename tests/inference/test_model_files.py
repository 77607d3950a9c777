"""UAI models, their evidence, and alist parity checks."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hdscale
from hdscale import InputError, infer, read_model
from hdscale.inference import model_files
from tests import enumeration

UAI = "MARKOV\n3\n2 2 3\n3\n1 0\n2 0 1\n2 2 1\n\n2\n0.4 0.6\n\n4\n1 7\n9 2\n\n6\n2 3\n5 0\n1 8\n"
FACTORS = [([0], [0.4, 0.6]), ([0, 1], [[1, 7], [9, 2]]), ([2, 1], [[2, 3], [5, 0], [1, 8]])]
ALIST = "6 3\n2 3\n2 2 2 1 1 1\n3 3 3\n1 3\n1 2\n2 3\n1 0\n2 0\n3 0\n1 2 4\n2 3 5\n1 3 6\n"
CHECKS = [[1, 1, 0, 1, 0, 0], [0, 1, 1, 0, 1, 0], [1, 0, 1, 0, 0, 1]]


@pytest.fixture(scope="module")
def write_file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")

    def write_file(content, name="model.txt"):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return folder / name

    return write_file


@pytest.mark.parametrize(
    "form",
    [
        lambda text: text,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "# made in 2014\n" + text.replace("\n", " # 7\r"),
        lambda text: text.replace("\n", "\t").rstrip(),
        lambda text: (
            text.replace("MARKOV", "bayes").replace("0.4", "4E-1").replace(" 0\n", "\n" if "3 3 3" in text else " 0\n")
        ),
    ],
)
def test_a_file_is_the_model_that_it_spells(form, write_file, monkeypatch):
    monkeypatch.setattr(model_files, "_CHUNK_CHARACTERS", 7)
    assert read_model(write_file(form(UAI))).identical(hdscale.table_model([2, 2, 3], FACTORS))
    assert read_model(write_file(form(ALIST))).identical(hdscale.code_model(CHECKS))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("6.3.1", ALIST),
        ("commented.txt", "# 0 is only padding\n" + ALIST),
        ("matrix.txt", "\n".join(" ".join(map(str, row)) for row in CHECKS)),
        ("matrix.csv", "\n".join(",".join(map(str, row)) for row in CHECKS)),
    ],
)
def test_checks_are_told_from_an_alist_by_their_content(name, text, write_file):
    assert hdscale.code_model(write_file(text, name)).identical(hdscale.code_model(CHECKS))


def test_a_saved_code_can_be_given_another_channel(tmp_path):
    hdscale.code_model(CHECKS, noise=1, out=tmp_path / "code")
    assert hdscale.code_model(tmp_path / "code", flip=0.1).identical(hdscale.code_model(CHECKS, flip=0.1))


@pytest.mark.parametrize("text", ["2 0 1 2 1", "1\n2 0 1 2 1\n", "3\n2 1\n0 1\n2 1\n"])
def test_evidence_stays_with_a_saved_model_or_comes_later(text, write_file, tmp_path):
    log_weights = enumeration.log_joint([2, 2, 3], [*FACTORS, ([0], [0, 1]), ([2], [0, 1, 0])])
    model, evidence = write_file(UAI), write_file(text, "model.evid")
    read_model(model, evidence=evidence, out=tmp_path / "model.zarr")
    for found in (infer(tmp_path / "model.zarr"), infer(model, evidence)):
        np.testing.assert_allclose(found["marginal"], enumeration.marginals(log_weights), atol=1e-12)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (b"\x1f\x8b\x08\x00", "not UTF-8"),
        (UAI.replace("MARKOV", "NETWORK"), "begins with MARKOV or BAYES"),
        (UAI.replace("0.4", "0,4"), "line 10 has '0,4'"),
        (UAI.replace("0.4", "-0.9"), "factor 0 has the entry -0.9"),
        (UAI.replace("5 0", "5 nan"), "factor 2 has the entry nan"),
        (UAI.replace("2 2 1", "2 3 1"), "factor 2 names variable 3"),
        (UAI.replace("2 2 1", "2 1 1"), "names variable 1 twice"),
        (UAI.replace("2 2 3", "2 0 3"), "variable 1 has 0 states"),
        (UAI.replace("\n4\n", "\n5\n"), "factor 1 says it has 5 entries"),
        (UAI[:-2], "ends early: the tables"),
        (UAI + "1", "follow the last table"),
        (ALIST.replace("1 3 6", "1 3 7"), "names bit 7 of 6"),
        (ALIST.replace("1 3 6", "1 2 6"), "must list each other"),
        (ALIST[:-6], "lists every one twice"),
    ],
)
def test_a_broken_model_is_named(content, message, write_file):
    with pytest.raises(InputError, match=f"model.txt cannot be read as a model.*{message}"):
        read_model(write_file(content))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "0 if there are none"),
        ("2 0 1", "ends early"),
        ("2 0 1 0 0", "both state 1 and state 0"),
        ("1 0 0.5", "must be whole"),
        ("1 3 0", "names 3"),
        ("1 1 2", "states are 0 to 1"),
        ("2\n1 0 1\n1 0 0", "one case"),
    ],
)
def test_broken_evidence_is_named(text, message, write_file):
    with pytest.raises(InputError, match=message):
        read_model(write_file(UAI), evidence=write_file(text, "model.evid"))


@pytest.mark.parametrize(
    "text",
    [
        "MARKOV 2000000000 2 2",
        "MARKOV 1 2 2000000000 1 0",
        "MARKOV 1 2 1 2000000000 0 2",
        "MARKOV 1 2000000000 0",
        "MARKOV 2 60000 60000 1 2 0 1 3600000000 1",
        f"MARKOV 32 {'60000 ' * 32} 1 32 {' '.join(map(str, range(32)))} 0",
        "2000000000 2000000000 3 6",
        "1 1 1 1 2000000000 2000000000 1 1",
    ],
)
def test_a_declared_size_is_not_allocated(text, write_file):
    tracemalloc.start()
    try:
        with pytest.raises(InputError):
            read_model(write_file(text))
        assert tracemalloc.get_traced_memory()[1] < 2**24
    finally:
        tracemalloc.stop()


def test_a_file_has_a_largest_size(write_file, monkeypatch):
    monkeypatch.setattr(model_files, "_MAX_FILE_BYTES", 50)
    with pytest.raises(InputError, match="may have up to 50"):
        read_model(write_file(UAI))


WORDS = ["", "0", "1", "2", "3", "1 1", "-1", "0.5", "1e308", "1e-320", "inf", "nan", "2147483648", "x", "#"]


@pytest.mark.filterwarnings("error::RuntimeWarning")
@settings(max_examples=300)
@given(st.sampled_from([UAI, ALIST]), st.lists(st.tuples(st.integers(0, 99), st.sampled_from(WORDS)), max_size=3))
def test_a_damaged_file_is_solved_or_refused(write_file, text, changes):
    words = text.split()
    for position, word in changes:
        words[position % len(words)] = word
    try:
        found = infer(write_file("\n".join(words)))
    except InputError:
        return
    np.testing.assert_allclose(found["marginal"].sum("state"), 1)
