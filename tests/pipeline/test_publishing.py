"""Releases, rollbacks, and the files of a nightly job."""

import datetime
import shlex
import shutil
import tarfile
from pathlib import Path

import pytest
from click.testing import CliRunner

import hdscale
from hdscale.cli import main
from tests.inputs import saved

ROOT = Path(__file__).parents[2]
COPYING = "parameters: {file: }\nsteps:\n  release: {run: publish, outputs: ['${file}'], to: site, keep: 3}\n"
NIGHTLY = """\
parameters: {source: "in/${date-1}.csv", highest: 5}
state: site/state
steps:
  store: {run: ingest, source: "${source}", append: true, out: site/r.zarr}
  model: {run: complete, data: "${store}", penalty: 50, out: site/m.zarr}
  check: {run: gate, fit: "${model}", at_most: {high: "${highest}"}}
  release: {run: publish, outputs: ["${model}"], to: site}
"""


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    saved(Path("copy.yaml"), COPYING)
    saved(Path("p.yaml"), NIGHTLY)


def command(line, status=0):
    result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def written(name, text="mine"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    return saved(Path(name), text)


def publish(text, status=0):
    if not Path(text).exists():
        written(f"{text}/f.txt", text)
    return command(f"run copy.yaml --set file={text}/f.txt", status)


def current():
    return Path("site/current/f.txt").read_text()


def arrives(day, rating=3, name=None):
    return written(name or f"in/2030-01-{day:02}.csv", f"user,item,rating\nd{day},x,{rating}\nall,x,{1 + day / 4}\n")


def night(day, status=0, more=""):
    return command(f"run p.yaml --date 2030-01-{day + 1:02} {more}", status)


def days_published():
    return sorted(int(row[1:]) for row in hdscale.open_result("site/current/m.zarr")["row"].values if row != "all")


def test_publishing_removes_only_what_it_wrote():
    theirs = [written(f"site/releases/{name}") for name in ("20261201/app.tar", "000002/app.tar")]
    theirs.append(written("site/releases/20261202/release.json", '{"version": 7}'))
    publish("A")
    theirs.append(written("site/releases/000001/notes.txt"))
    for text in "BCDE":
        publish(text)
    assert all(path.exists() for path in theirs)
    assert [path.parent.name for path in sorted(Path("site/releases").glob("*/f.txt"))] == [
        "000004",
        "000005",
        "000006",
    ]


def test_another_programs_current_link_is_left_alone():
    written("site/releases/20261201/app.tar")
    Path("site/current").symlink_to("releases/20261201")
    assert "not a release made by hdscale" in publish("A", 2)
    assert Path("site/current/app.tar").exists()


def test_a_second_rollback_passes_over_the_release_that_was_rolled_back():
    publish("A")
    publish("bad")
    command("rollback site")
    publish("bad")
    assert current() == "A"
    publish("C")
    command("rollback site")
    assert current() == "A"


def test_what_was_published_before_can_be_published_again():
    for text in "ABA":
        publish(text)
        assert current() == text
    command("rollback site")
    assert current() == "B"


def test_a_damaged_manifest_is_named():
    publish("A")
    manifest = Path("site/releases/000001/release.json")
    manifest.write_text(manifest.read_text()[:20])
    for said in (publish("B", 2), command("rollback site", 2)):
        assert f"{manifest} is damaged" in said


def test_a_release_is_no_more_open_than_its_outputs():
    written("A/f.txt").chmod(0o600)
    publish("A")
    assert Path("site/current/f.txt").stat().st_mode & 0o777 == 0o600


def test_an_output_that_has_lost_a_chunk_is_made_again():
    arrives(1)
    night(1)
    Path("site/m.zarr/row_offset/c/0").unlink()
    assert "model (complete): done" in night(1)
    assert hdscale.open_result("site/m.zarr").sizes["row"] == 2


def test_an_output_with_a_damaged_chunk_is_not_published():
    saved(Path("p.yaml"), NIGHTLY.partition("  release")[0])
    arrives(1)
    night(1)
    Path("site/m.zarr/row_offset/c/0").write_bytes(b"other bytes")
    saved(Path("p.yaml"), NIGHTLY)
    assert "site/m.zarr is damaged: chunk row_offset/c/0" in night(1, 2)
    assert not list(Path("site/releases").iterdir())
    night(1)
    assert days_published() == [1]


def test_a_bad_night_is_set_aside_and_the_next_passes():
    arrives(1)
    night(1)
    bad = arrives(2, 50)
    folder = Path(night(2, 3).split("set aside in ")[1].strip())
    assert (folder / bad.name).read_text() == bad.read_text()
    arrives(3)
    night(3)
    assert days_published() == [1, 3]
    assert "because it was set aside" in command(f"ingest {bad} -o site/r.zarr --append")
    night(2, more="--set highest=50")
    assert days_published() == [1, 2, 3]


@pytest.mark.parametrize("copies", ["*/*.csv", "{}/entries.zarr"])
def test_what_was_set_aside_is_taken_back_under_its_own_date(copies):
    for day, rating in enumerate((3, 50, 3), 1):
        arrives(day, rating)
    night(3, 3)
    (folder,) = Path("site/r.zarr.set-aside").iterdir()
    said = command(f"ingest {folder.parent}/{copies.format(folder.name)} -o site/r.zarr --append")
    assert "2030-01-02.csv was put back" in said
    assert hdscale.open_matrix("site/r.zarr").sel(row=["d2", "all"]).values.ravel().tolist() == [50, 1.75]


def test_a_late_file_is_taken_and_does_not_undo_a_later_correction():
    arrives(1)
    night(1)
    assert "2030-01-02.csv does not exist" in night(2, 2)
    arrives(3)
    night(3)
    arrives(2)
    arrives(5)
    night(4)
    assert days_published() == [1, 2, 3]
    assert hdscale.open_matrix("site/r.zarr").sel(row="all").values.item() == 1.75


def test_of_several_files_only_the_bad_ones_are_left_out():
    for day, rating in enumerate((3, 50, "five", 3), 1):
        arrives(day, rating)
    said = night(4, 3)
    assert ("01-02.csv was taken out" in said, "01-03.csv, line 2" in said, days_published()) == (True, True, [1, 4])
    arrives(5)
    night(5)
    arrives(3)
    night(5)
    assert days_published() == [1, 3, 4, 5]


def test_a_rollback_takes_the_data_out_and_going_forward_puts_them_back():
    for day in (1, 2):
        arrives(day)
        night(day)
    Path("in/2030-01-02.csv").rename("elsewhere.csv")
    folder = Path(command("rollback site").split("set aside in ")[1].split()[0])
    assert hdscale.open_matrix(folder / "entries.zarr").sel(row="d2").values.item() == 3
    night(2, more="--set source=./elsewhere.csv")
    assert (days_published(), Path("site/current").readlink().name) == ([1], "000001")
    assert "was put back" in command("rollback site --to 2")
    arrives(3)
    night(3)
    assert days_published() == [1, 2, 3]


def test_with_the_copy_deleted_the_file_itself_is_taken_back():
    for day in (1, 2, 3):
        arrives(day)
        night(day)
    for _ in range(2):
        command("rollback site")
    shutil.rmtree("site/r.zarr.set-aside")
    assert "the next run takes in/2030-01-02.csv again" in command("rollback site --to 2")
    night(3)
    assert days_published() == [1, 2]
    command("ingest in/2030-01-03.csv -o site/r.zarr --append")
    night(3)
    assert days_published() == [1, 2, 3]


def test_a_rollback_does_not_go_to_a_damaged_release():
    for day in (1, 2):
        arrives(day)
        night(day)
    Path("site/releases/000001/m.zarr/row_offset/c/0").unlink()
    assert "chunk row_offset/c/0 is missing" in command("rollback site", 2)
    assert (days_published(), hdscale.open_matrix("site/r.zarr").sizes["row"]) == ([1, 2], 3)


def test_bad_data_appended_by_hand_are_set_aside_and_no_good_night_is_blamed():
    arrives(1)
    night(1)
    command(f"ingest {arrives(9, 50, 'extra.csv')} -o site/r.zarr --append")
    arrives(2)
    assert "extra.csv was taken out" in night(2, 3)
    assert days_published() == [1, 2]


def test_failures_in_a_row_point_to_the_gate():
    arrives(1)
    night(1)
    for day in (2, 3):
        arrives(day)
        assert ("the gate or the older data may be at fault" in night(day, 3, "--set highest=1")) == (day == 3)


def test_a_corrected_part_brings_back_the_rest_of_its_night():
    source = "--set 'source=in/${date-1}'"
    arrives(1, name="in/2030-01-01/a.csv")
    night(1, more=source)
    arrives(2, name="in/2030-01-02/a.csv")
    arrives(7, 50, "in/2030-01-02/b.csv")
    night(2, 3, source)
    arrives(7, 3, "in/2030-01-02/b.csv")
    arrives(3, name="in/2030-01-03/a.csv")
    arrives(9, name="in/2030-01-03/b.csv.tmp")
    assert "would take:\n  in/2030-01-02/a.csv\n  in/2030-01-02/b.csv\n" in night(3, more=f"{source} --dry-run")
    night(3, more=source)
    assert days_published() == [1, 2, 3, 7]


def test_a_pipeline_goes_on_when_its_folder_is_moved(monkeypatch):
    lists = "  top: {run: recommend, fit: '${model}', out: site/top.csv}\n"
    saved(Path("p.yaml"), NIGHTLY + lists)
    arrives(1)
    night(1)
    Path("moved").mkdir()
    for name in ("p.yaml", "in", "site"):
        Path(name).rename(f"moved/{name}")
    monkeypatch.chdir("moved")
    arrives(2)
    night(2)
    command("rollback site")
    assert (days_published(), hdscale.open_matrix("site/r.zarr").sizes["row"]) == ([1], 2)
    shutil.rmtree("site/state")
    assert "'overwrite: true' in the step" in night(2, 2)


def test_a_rollback_during_a_run_stops_it_from_publishing():
    for day in (1, 2):
        arrives(day)
        night(day)
    arrives(3)
    with pytest.raises(hdscale.Busy, match="rolled back during this run"):
        hdscale.run_pipeline(
            "p.yaml", date="2030-01-04", on_step=lambda step: step["name"] == "check" and hdscale.rollback("site")
        )
    night(3)
    assert days_published() == [1, 3]


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("in/${date-1:%Y}/${date-1:%m}/r${date-1:%d}.csv", "in/{:%Y/%m/r%d}.csv"),
        ("in/${date-1:%d-%b-%Y}", "in/{:%d-%b-%Y}/part.csv"),
        ("./in/${date-1:%Y/%m/%d}/*.csv", "in/{:%Y/%m/%d}/part.csv"),
        ("in/day=${date-1}/", "in/day={}/part.csv"),
        ("in/*.csv", "in/{:%m%d}.csv"),
        ("site/in", "site/in/{:%m%d}.csv"),
    ],
)
def test_earlier_files_are_found_however_their_paths_are_dated(source, name):
    for day in (1, 2):
        arrives(day, name=name.format(datetime.date(2029, 12, 30) + datetime.timedelta(day)))
    hdscale.run_pipeline("p.yaml", parameters={"source": source}, date="2030-01-02")
    assert days_published() == [1, 2]


def test_a_folder_that_the_first_release_published_to_goes_on():
    with tarfile.open(ROOT / "tests" / "fixtures" / "format-1" / "nightly.tar.xz") as archive:
        archive.extractall(filter="data")
    arrives(3)
    night(3)
    assert days_published() == [1, 2, 3]
    command("rollback site")
    for day in (4, 5, 6):
        arrives(day)
        night(day)
    assert days_published() == [1, 2, 4, 5, 6]
    assert sorted(path.name for path in Path("site/releases").iterdir()) == ["000004", "000005", "000006"]


def test_a_rollback_from_a_release_of_the_first_version_says_that_its_data_stay():
    with tarfile.open(ROOT / "tests" / "fixtures" / "format-1" / "nightly.tar.xz") as archive:
        archive.extractall(filter="data")
    assert "stay in their store" in command("rollback site")
    assert days_published() == [1]


def test_the_number_of_an_early_congress_is_padded():
    plan = command(f"run {ROOT}/pipelines/senate.yaml --dry-run --set source=. --set congress=90", 2)
    assert "votes/S090_votes.csv does not exist" in plan
