"""An interrupted reading goes on from its checkpoint, and gives the same matrix."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import hdscale
from hdscale.execution.progress import listen_to_progress
from hdscale.readers.formats import delimited, text_stream
from tests.fits import at_event, interrupt


@pytest.fixture(autouse=True)
def parsed(monkeypatch):
    """Small parts, and a list that grows with each one that is parsed."""
    calls, parse = [], delimited._parse_piece
    monkeypatch.setattr(text_stream, "PIECE_BYTES", 1024)
    monkeypatch.setattr(delimited, "_parse_piece", lambda *arguments: calls.append(1) or parse(*arguments))
    return calls


def ratings(folder, files=1):
    rng = np.random.default_rng(0)
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 12, 1500), "D")
    table = pd.DataFrame({"user": rng.integers(0, 300, 1500), "item": rng.choice(list("abcdefgh"), 1500)})
    table = table.assign(rating=rng.choice(["1", "2,5", "NA", "4"], 1500), date=days.strftime("%d/%m/%Y"))
    # Only the first line shows that the day comes first.
    table.loc[0, "date"] = "31/01/2020"
    for at in range(files):
        table[at::files].to_csv(folder / f"part-{at}.csv", sep=";", index=False)
    return folder / "part-*.csv"


def survey(folder):
    answers = np.random.default_rng(0).choice(["yes", "no", "NA"], (900, 6))
    pd.DataFrame(answers, [f"p{at}" for at in range(900)], list("uvwxyz")).to_csv(folder / "part-0.csv")
    return folder / "part-0.csv"


def stop_reading(source, out, after=4):
    with pytest.raises(KeyboardInterrupt), at_event(after, interrupt, ["rows read"]):
        hdscale.ingest(source, out)


@pytest.mark.parametrize("write", [ratings, lambda folder: ratings(folder, 5), survey])
def test_a_table_is_parsed_once_however_often_its_reading_stops(tmp_path, parsed, write):
    source, out = write(tmp_path), tmp_path / "m.zarr"
    expected, parts = hdscale.ingest(source, tmp_path / "whole.zarr").compute(), len(parsed)
    parsed.clear()
    for after in (4, 2):
        stop_reading(source, out, after)
    assert len(parsed) < parts
    xr.testing.assert_identical(hdscale.ingest(source, out).compute(), expected)
    assert len(parsed) == parts
    assert not (tmp_path / "m.zarr.partial").exists()


@pytest.mark.parametrize(("edit", "options"), [(lambda t: t.replace(";4;", ";5;"), {}), (str, {"missing": [4]})])
def test_parts_of_another_file_or_read_another_way_are_never_used(tmp_path, edit, options):
    source, out, file = ratings(tmp_path), tmp_path / "m.zarr", tmp_path / "part-0.csv"
    stop_reading(source, out)
    if not options:
        file.write_text(edit(file.read_text()))
    assert not (hdscale.ingest(source, out, **options) == 4).any()


def test_a_late_value_is_still_held_to_the_parts_before_the_stop(tmp_path):
    source = tmp_path / "wide.csv"
    source.write_text("a,b\n" + "yes,1\n" * 1500 + "1,0\n" * 3000 + "3,0\n")
    stop_reading(source, tmp_path / "m.zarr", 6)
    with pytest.raises(hdscale.InputError, match="column 'a': 'yes', among numbers other than 0 and 1"):
        hdscale.ingest(source, tmp_path / "m.zarr")


@pytest.mark.parametrize("changed", [False, True])
def test_a_dense_store_goes_on_from_the_last_rows_written(tmp_path, changed):
    frames, source, out = (
        np.random.default_rng(0).integers(0, 99, (640, 2**16), np.uint8),
        tmp_path / "f.npy",
        tmp_path / "m",
    )
    np.save(source, frames)
    with pytest.raises(KeyboardInterrupt), at_event(2, interrupt, ["rows written"]):
        hdscale.ingest(source, out)
    if changed:
        np.save(source, frames := frames + 1)
    events = []
    with listen_to_progress(events.append):
        np.testing.assert_array_equal(hdscale.ingest(source, out), frames)
    assert (events[0].done > 320) != changed
