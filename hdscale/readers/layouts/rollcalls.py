"""Reads roll calls from Voteview's long CSV or a fixed-width `.ord` file.

The matrix has a row for each roll call and a column for each member, with +1 for yea, -1 for nay and 0 for no vote.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hdscale.errors import InputError
from hdscale.execution.runtime import Runtime
from hdscale.readers.formats.compression import COMPRESSED_SUFFIXES
from hdscale.readers.formats.delimited import open_delimited
from hdscale.readers.formats.text_stream import read_text
from hdscale.readers.layouts.long import LongReader
from hdscale.readers.layouts.long_roles import LongRoles
from hdscale.readers.layouts.row_labels import clean_text
from hdscale.readers.options import TABLE_OPTIONS, VOTE_OPTIONS, ReadOptions
from hdscale.readers.tables.cells import Where, describe_cell
from hdscale.readers.tables.table import Part, PartLoader, Table, describe_row, normalize_name
from hdscale.readers.tables.times import parse_times
from hdscale.store.files.downloads import fetch_local_copy
from hdscale.store.labels import make_axis
from hdscale.store.matrix import DenseMatrix
from hdscale.store.scratch_arrays import FileArray, GrowingArray

# Voteview's cast codes 1 to 3 are kinds of yea, 4 to 6 kinds of nay, and the rest no vote.
_VOTE_BY_CAST_CODE = np.array([0, 1, 1, 1, -1, -1, -1, 0, 0, 0], np.int8)
# The ICPSR ids of the presidents from Washington on, for files that come with no list of members.
_PRESIDENTS = range(99869, 99920)
_PARTIES = {"100": "D", "200": "R", "328": "I"}
# A line of a .ord file begins with this many characters on the member, among which are these fields.
_ORD_PREFIX = 36
_ORD_FIELDS = {"icpsr": slice(3, 8), "stateabbrev": slice(12, 20), "partycode": slice(20, 23), "bioname": slice(25, 36)}
_TEXT_SUFFIXES = (".csv", ".tsv", ".txt", *COMPRESSED_SUFFIXES)
_CHAMBERS = ("House", "Senate")
_VOTE_COLUMNS = ["congress", "chamber", "rollnumber", "icpsr", "cast_code", "prob"]
_KEY_COLUMNS = ("congress", "chamber", "rollnumber")
_ROWS_PER_BLOCK = 1024

# A roll call's congress, chamber and number, or as many of them as the file gives.
type _Key = tuple[int | str, ...]


class _Votes(NamedTuple):
    """For each vote cast: the position of its roll call, the position of its member, and +1, -1 or 0."""

    rows: np.ndarray
    columns: np.ndarray
    signs: np.ndarray


def is_voteview(table: Table) -> bool:
    """Whether a table has the columns of Voteview's file of votes."""
    return all(map(_restore_header(table).has_column, ("rollnumber", "icpsr", "castcode")))


def _restore_header(table: Table) -> Table:
    """Votes that have lost their header are known by the chamber in their second column."""
    if table.has_header or len(table.names) not in (5, 6) or not len(table.head[1]):
        return table
    known = all(str(cell).strip().title() in _CHAMBERS for cell in table.head[1])
    return replace(table, names=_VOTE_COLUMNS[: len(table.names)]) if known else table


def read_voteview(tables: Iterable[Table], options: ReadOptions, runtime: Runtime) -> DenseMatrix:
    """Read Voteview's files of votes, with the members and the dates from the files beside them."""
    options.refuse(["row", "value", "time", "drop"], "roll calls")
    reader = LongReader(options, runtime)
    sources = []
    notes = []
    for table in map(_restore_header, tables):
        if not is_voteview(table):
            raise InputError(f"{table.source} lacks one of Voteview's columns rollnumber, icpsr and cast_code")
        roles = LongRoles(
            row=[position for position in map(table.find_column, _KEY_COLUMNS) if position is not None],
            column=table.require_column("icpsr", "layout"),
            value=table.find_column("castcode"),
            time=None,
        )
        reader.read(replace(table, loaders=partial(_make_checking_loaders, table)), roles)
        notes += table.notes
        sources.append(Path(table.source))
    casts = reader.finish(str(sources[0]), "zero")
    runtime.budget.require(16 * casts.entries, "a table of roll calls")
    codes = casts.sparse_loader(slice(0, casts.shape[0]))()
    is_bad = codes.data != np.rint(codes.data).clip(0, 9)
    if is_bad.any():
        raise InputError(f"{sources[0]} has the cast_code {codes.data[is_bad][0]:g}; Voteview's codes are 0 to 9")

    keys = [_parse_key(str(label).split("/")) for label in casts.rows.index]
    if len({tuple(map(type, key)) for key in keys}) > 1:
        raise InputError(f"{sources[0]} gives the congress and chamber of only some roll calls")
    sorted_keys = sorted(set(keys))
    row_by_key = {key: row for row, key in enumerate(sorted_keys)}
    rows = np.array([row_by_key[key] for key in keys])[codes.rows]
    votes = _Votes(rows, codes.indices, _VOTE_BY_CAST_CODE[codes.data.astype(np.uint8)])
    roll_calls = _describe_roll_calls(sorted_keys, sources, options)
    member_files = (
        _find_companions(sources, "members") if options.members is None else [fetch_local_copy(options.members)]
    )
    members = _describe_members(casts.columns.index.astype(str), _read_companions(member_files, options))
    matrix = _build_matrix(votes, roll_calls, members, options, runtime)
    return replace(matrix, notes=(*matrix.notes, *notes[:8], *casts.notes))


def _describe_roll_calls(sorted_keys: list[_Key], sources: list[Path], options: ReadOptions) -> pd.DataFrame:
    """The axis of the roll calls, with their dates if Voteview's file of them is there."""
    # Within one congress and chamber, a roll call's number is label enough.
    is_one_chamber = sorted_keys[0][:-1] == sorted_keys[-1][:-1]
    roll_calls = make_axis([key[-1] if is_one_chamber else "/".join(map(str, key)) for key in sorted_keys])
    listed = _read_companions(_find_companions(sources, "rollcalls"), options)
    if listed is not None and "date" in listed:
        key_columns = [name for name in _KEY_COLUMNS if name in listed][-len(sorted_keys[0]) :]
        where = partial(describe_row, f"the roll calls beside {sources[0].name}", 0)
        dates = parse_times(listed["date"], where, options.day_first)
        date_by_key = dict(zip(map(_parse_key, listed[key_columns].to_numpy(str)), dates, strict=True))
        roll_calls["date"] = pd.to_datetime([date_by_key.get(key) for key in sorted_keys]).to_numpy()
    return roll_calls


def _make_checking_loaders(table: Table, positions: list[int]) -> Iterator[PartLoader]:
    def load_and_check(load: PartLoader) -> Part:
        part = load()
        for position, cells in zip(positions[:-1], part.columns, strict=False):
            _check_id_column(cells, table.names[position], part.where)
        return part

    return (partial(load_and_check, load) for load in table.loaders(positions))


def _check_id_column(cells: pa.Array, name: str, where: Where) -> None:
    if normalize_name(name) == "chamber":
        pattern, expected = r"(?i)^\s*(house|senate)?\s*$", "House or Senate"
    else:
        pattern, expected = r"^\s*(\d{1,9}(\.0+)?)?\s*$", "a number in plain digits"
    text = cells.cast(pa.large_string())
    distinct = pc.unique(pc.run_end_encode(text).values)
    first_bad = pc.index(pc.match_substring_regex(distinct, pattern), False).as_py()
    if first_bad >= 0:
        cell = distinct[first_bad]
        place = describe_cell(where, name, pc.index(text, cell).as_py())
        raise InputError(f"{place}: {cell.as_py()[:60]!r} is not {expected}")


def read_ord(path: Path, options: ReadOptions, runtime: Runtime) -> DenseMatrix:
    """Read a `.ord` file, which has a line for each member and a digit for each roll call."""
    options.refuse([name for name in (*TABLE_OPTIONS, "missing") if name not in VOTE_OPTIONS], "a .ord file")
    text = read_text(path, options.encoding)
    lines = [(number, line.rstrip()) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    if not lines:
        raise InputError(f"{path} is empty")
    for number, line in lines:
        if not re.fullmatch(r"[ 0-9]{8}.{28}[0-9]+", line) or len(line) != len(lines[0][1]):
            raise InputError(
                f"{path}, line {number}: expected {_ORD_PREFIX} characters on the member, then one digit for each vote"
            )
    listed = pd.DataFrame({name: [line[span].strip() for _, line in lines] for name, span in _ORD_FIELDS.items()})
    listed["chamber"] = np.where(listed["stateabbrev"] == "USA", "President", "")
    # A member may have several lines.
    column_by_line, ids = pd.factorize(listed["icpsr"])
    if options.members is not None:
        listed = _read_companions([fetch_local_copy(options.members)], options)
    digits = np.array([np.frombuffer(line[_ORD_PREFIX:].encode(), np.uint8) for _, line in lines])
    signs = _VOTE_BY_CAST_CODE[digits - ord("0")]
    voting_lines, rows = np.nonzero(signs)
    votes = _Votes(rows, column_by_line[voting_lines], signs[voting_lines, rows])
    roll_calls = make_axis(np.arange(signs.shape[1]) + 1)
    return _build_matrix(votes, roll_calls, _describe_members(ids, listed), options, runtime)


def _parse_key(parts: Iterable[str]) -> _Key:
    return tuple(map(_parse_key_part, parts))


@lru_cache(2**12)
def _parse_key_part(part: str) -> int | str:
    text = re.sub(r"\.0+$", "", part.strip())
    return int(text) if text.isdecimal() else text.title()


def list_companion_files(path: Path) -> list[Path]:
    """The files that are read with this one if it holds Voteview's votes: those of its members and its roll calls."""
    return [*_find_companion(path, "members"), *_find_companion(path, "rollcalls")]


def _find_companions(sources: list[Path], subject: str) -> list[Path]:
    return [path for source in sources for path in _find_companion(source, subject)]


def _read_companions(paths: list[Path], options: ReadOptions) -> pd.DataFrame | None:
    plain = ReadOptions(encoding=options.encoding, header=True)
    frames = [open_delimited(path, plain).to_pandas().rename(columns=normalize_name) for path in paths]
    return pd.concat(frames, ignore_index=True) if frames else None


def _find_companion(source: Path, name: str) -> list[Path]:
    """The file, if any, named like S109_members.csv beside S109_votes.csv: compressed as the votes are, or plain."""
    stem, votes, rest = source.name.partition("_votes")
    candidates = (source.with_name(f"{stem}_{name}{ending}") for ending in (rest, ".csv") if votes)
    return [path for path in candidates if path.suffix.lower() in _TEXT_SUFFIXES and path.is_file()][:1]


def _describe_members(ids: pd.Index, listed: pd.DataFrame | None) -> pd.DataFrame:
    """The axis of the members: their attributes from `listed`, and a column that marks the President."""
    members = make_axis(ids)
    members["president"] = [label.isdecimal() and len(label) < 10 and int(label) in _PRESIDENTS for label in ids]
    if listed is None:
        return members
    if "icpsr" not in listed:
        raise InputError("the members file has no icpsr column")
    listed = listed.apply(clean_text)
    listed = listed.drop_duplicates("icpsr", keep="last").set_index("icpsr").reindex(ids)
    if "chamber" in listed:
        chamber = listed["chamber"].str.lower()
        members["president"] = np.where(chamber.isna(), members["president"], chamber == "president")
    for name, column in (("name", "bioname"), ("party", "partycode"), ("state", "stateabbrev")):
        if column in listed:
            members[name] = listed[column].replace(_PARTIES if name == "party" else {}).fillna("").to_numpy(object)
    return members


def _build_matrix(
    votes: _Votes, roll_calls: pd.DataFrame, members: pd.DataFrame, options: ReadOptions, runtime: Runtime
) -> DenseMatrix:
    """Leave out the President, then lopsided roll calls, then members with few of the votes that remain."""
    is_president = members.pop("president").to_numpy(bool)
    rows, columns, signs = votes
    signs = signs * ~is_president[columns]
    yeas, nays = (np.bincount(rows, signs == side, len(roll_calls)) for side in (1, -1))
    is_contested = np.minimum(yeas, nays) >= options.min_minority * (yeas + nays)
    is_counted = (signs != 0) & is_contested[rows]
    votes_enough = np.bincount(columns, is_counted, len(members)) >= options.min_votes
    is_voter = votes_enough & ~is_president
    if not is_contested.any() or not is_voter.any():
        raise InputError("no roll call or no member is left; lower --min-minority or --min-votes")

    kept = np.flatnonzero(is_counted & is_voter[columns])
    kept = kept[np.argsort(rows[kept], kind="stable")]
    votes = _Votes((np.cumsum(is_contested) - 1)[rows[kept]], (np.cumsum(is_voter) - 1)[columns[kept]], signs[kept])
    is_absence_nay = options.absence == "nay"
    array = _fill_array(votes, int(is_contested.sum()), int(is_voter.sum()), -1 if is_absence_nay else 0, runtime)

    note = f"roll calls; an absence counts as {'a nay' if is_absence_nay else 'missing'}"
    if is_president.any():
        note += "; left out the President"
    if lopsided := (~is_contested).sum():
        note += f"; left out {lopsided:,} lopsided votes"
    if rare_voters := (~votes_enough & ~is_president).sum():
        note += f"; left out {rare_voters:,} members with under {options.min_votes} votes"
    return DenseMatrix(
        array=array,
        rows=roll_calls[is_contested],
        columns=members[is_voter],
        missing_code=None if is_absence_nay else 0,
        notes=(note,),
    )


def _fill_array(votes: _Votes, height: int, width: int, absence: int, runtime: Runtime) -> np.ndarray | FileArray:
    """Write votes that are sorted by roll call into a dense array, a block of rows at a time."""
    spool = GrowingArray(np.int8, runtime.budget.room_to_keep // 4, (width,))
    for start in range(0, height, _ROWS_PER_BLOCK):
        stop = min(start + _ROWS_PER_BLOCK, height)
        block = np.full((stop - start, width), absence, np.int8)
        inside = slice(*np.searchsorted(votes.rows, [start, stop]))
        block[votes.rows[inside] - start, votes.columns[inside]] = votes.signs[inside]
        spool.append(block)
    return spool.finish()
