"""Roll calls from Voteview's long CSV or a fixed-width `.ord` file: votes by members, +1 yea, -1 nay and 0 no vote."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hdscale.errors import InputError
from hdscale.execution.executor import Runtime
from hdscale.readers.cells import Where
from hdscale.readers.files import PACKED
from hdscale.readers.long import LongReader
from hdscale.readers.options import TABLE_OPTIONS, VOTE_OPTIONS, ReadOptions
from hdscale.readers.roles import Roles
from hdscale.readers.table import Part, Table, plain_name
from hdscale.readers.text import pieces, text_table
from hdscale.readers.times import to_times
from hdscale.readers.values import in_column
from hdscale.store.labels import axis
from hdscale.store.matrix import DenseMatrix
from hdscale.store.remote import local_copy
from hdscale.store.spool import Spool

# Voteview's cast codes, 0 to 9.
_CAST = np.array([0, 1, 1, 1, -1, -1, -1, 0, 0, 0], np.int8)
# The ICPSR ids of the presidents from Washington on, for files that come with no list of members.
_PRESIDENTS = range(99869, 99920)
_PARTIES = {"100": "D", "200": "R", "328": "I"}
_ORD_PREFIX = 36
_TEXT = (".csv", ".tsv", ".txt", *PACKED)
_CHAMBERS = ("House", "Senate")
_VOTE_COLUMNS = ["congress", "chamber", "rollnumber", "icpsr", "cast_code", "prob"]


def is_voteview(table: Table) -> bool:
    return all(_with_names(table).find(name) is not None for name in ("rollnumber", "icpsr", "castcode"))


def _with_names(table: Table) -> Table:
    """Votes that have lost their header are known by the chamber in their second column."""
    if table.named or len(table.names) not in (5, 6) or not len(table.head[1]):
        return table
    known = all(str(cell).strip().title() in _CHAMBERS for cell in table.head[1])
    return replace(table, names=_VOTE_COLUMNS[: len(table.names)]) if known else table


def read_voteview(tables: Iterable[Table], options: ReadOptions, runtime: Runtime) -> DenseMatrix:
    options.refuse(["row", "value", "time", "drop"], "roll calls")
    reader, sources, notes = LongReader(options, runtime), [], []
    for table in map(_with_names, tables):
        if not is_voteview(table):
            raise InputError(f"{table.source} lacks one of Voteview's columns rollnumber, icpsr and cast_code")
        ids = [at for at in map(table.find, ("congress", "chamber", "rollnumber")) if at is not None]
        table = replace(table, parts=partial(_checked_parts, table))
        reader.read(table, Roles(ids, table.position("icpsr", "layout"), table.find("castcode"), None))
        notes += table.notes
        sources.append(Path(table.source))
    casts = reader.matrix(str(sources[0]), "zero")
    runtime.budget.require(16 * casts.entries, "a table of roll calls")
    block = casts.sparse(slice(0, casts.shape[0]))()
    if (bad := block.data != np.rint(block.data).clip(0, 9)).any():
        raise InputError(f"{sources[0]} has the cast_code {block.data[bad][0]:g}; Voteview's codes are 0 to 9")
    keys = [_vote_key(str(label).split("/")) for label in casts.rows.index]
    if len({tuple(map(type, key)) for key in keys}) > 1:
        raise InputError(f"{sources[0]} gives the congress and chamber of only some roll calls")
    distinct = sorted(set(keys))
    place = {key: at for at, key in enumerate(distinct)}
    rows = axis(
        [
            key[-1] if len({key[:-1] for key in (distinct[0], distinct[-1])}) == 1 else "/".join(map(str, key))
            for key in distinct
        ]
    )
    calls = _companion(sources, "rollcalls", None, options)
    if calls is not None and "date" in calls:
        columns = [name for name in ("congress", "chamber", "rollnumber") if name in calls][-len(keys[0]) :]
        dates = to_times(
            calls["date"], lambda at: f"the roll calls beside {sources[0].name}, row {at + 1}", options.day_first
        )
        known = dict(zip(map(_vote_key, calls[columns].to_numpy(str)), dates, strict=True))
        rows["date"] = pd.to_datetime([known.get(key) for key in distinct]).to_numpy()
    members = _members(casts.columns.index.astype(str), _companion(sources, "members", options.members, options))
    row = np.array([place[key] for key in keys])[block.rows]
    return _assemble(
        row,
        block.indices,
        _CAST[block.data.astype(np.uint8)],
        rows,
        members,
        options,
        runtime,
        (*notes[:8], *casts.notes),
    )


def _checked_parts(table: Table, positions: list[int]) -> Iterator[Callable[[], Part]]:
    def checked(load: Callable[[], Part]) -> Part:
        part = load()
        for at, cells in zip(positions[:-1], part.columns, strict=False):
            _check_keys(cells, table.names[at], part.where)
        return part

    return (partial(checked, load) for load in table.parts(positions))


def _check_keys(cells: pa.Array, name: str, where: Where) -> None:
    chamber, text = plain_name(name) == "chamber", cells.cast(pa.large_string())
    distinct = pc.unique(pc.run_end_encode(text).values)
    fine = pc.match_substring_regex(
        distinct, r"(?i)^\s*(house|senate)?\s*$" if chamber else r"^\s*(\d{1,9}(\.0+)?)?\s*$"
    )
    if (odd := pc.index(fine, False).as_py()) >= 0:
        place = in_column(where, name, pc.index(text, distinct[odd]).as_py())
        raise InputError(
            f"{place}: {distinct[odd].as_py()[:60]!r} is not {'House or Senate' if chamber else 'a number'}"
        )


def read_ord(path: Path, options: ReadOptions, runtime: Runtime) -> DenseMatrix:
    options.refuse([name for name in (*TABLE_OPTIONS, "missing") if name not in VOTE_OPTIONS], "a .ord file")
    text = b"".join(piece for _, piece in pieces(path, options.encoding)).decode()
    lines = [(number, line.rstrip()) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    if not lines:
        raise InputError(f"{path} is empty")
    for number, line in lines:
        if not re.fullmatch(r"[ 0-9]{8}.{28}[0-9]+", line) or len(line) != len(lines[0][1]):
            raise InputError(
                f"{path}, line {number}: expected {_ORD_PREFIX} characters on the member, then one digit for each vote"
            )
    fields = {"icpsr": slice(3, 8), "stateabbrev": slice(12, 20), "partycode": slice(20, 23), "bioname": slice(25, 36)}
    listed = pd.DataFrame({name: [line[place].strip() for _, line in lines] for name, place in fields.items()})
    listed["chamber"] = np.where(listed["stateabbrev"] == "USA", "President", "")
    column, ids = pd.factorize(listed["icpsr"])
    given = _companion([], "members", options.members, options)
    votes = _CAST[np.array([np.frombuffer(line[_ORD_PREFIX:].encode(), np.uint8) for _, line in lines]) - ord("0")]
    member, row = np.nonzero(votes)
    members = _members(ids, listed if given is None else given)
    return _assemble(
        row, column[member], votes[member, row], axis(np.arange(votes.shape[1]) + 1), members, options, runtime, ()
    )


def _vote_key(parts: Iterable[str]) -> tuple[int | str, ...]:
    return tuple(map(_key_part, parts))


@lru_cache(2**12)
def _key_part(part: str) -> int | str:
    text = re.sub(r"\.0+$", "", part.strip())
    return int(text) if text.isdecimal() else text.title()


def _companion(sources: list[Path], name: str, given: object, options: ReadOptions) -> pd.DataFrame | None:
    """The file given, or else those that Voteview names like the votes: S109_members.csv beside S109_votes.csv."""
    paths = [local_copy(given)] if given is not None else [path for source in sources for path in beside(source, name)]
    frames = [
        text_table(path, ReadOptions(encoding=options.encoding, header=True)).frame().rename(columns=plain_name)
        for path in paths
    ]
    return pd.concat(frames, ignore_index=True) if frames else None


def beside(source: Path, name: str) -> list[Path]:
    """The companion packed like the votes, or else as plain CSV."""
    stem, votes, rest = source.name.partition("_votes")
    candidates = (source.with_name(f"{stem}_{name}{ending}") for ending in (rest, ".csv") if votes)
    return [path for path in candidates if path.suffix.lower() in _TEXT and path.is_file()][:1]


def _members(ids: pd.Index, listed: pd.DataFrame | None) -> pd.DataFrame:
    """Each voter's attributes, with the column `president`."""
    members = axis(ids)
    members["president"] = [label.isdecimal() and len(label) < 10 and int(label) in _PRESIDENTS for label in ids]
    if listed is None:
        return members
    if "icpsr" not in listed:
        raise InputError("the members file has no icpsr column")
    listed = listed.apply(lambda cells: cells.str.strip().str.replace(r"^(\d+)\.0+$", r"\1", regex=True))
    listed = listed.drop_duplicates("icpsr", keep="last").set_index("icpsr").reindex(ids)
    if "chamber" in listed:
        chamber = listed["chamber"].str.lower()
        members["president"] = np.where(chamber.isna(), members["president"], chamber == "president")
    for name, column in (("name", "bioname"), ("party", "partycode"), ("state", "stateabbrev")):
        if column in listed:
            members[name] = listed[column].replace(_PARTIES if name == "party" else {}).fillna("").to_numpy(object)
    return members


def _assemble(
    row: np.ndarray,
    column: np.ndarray,
    vote: np.ndarray,
    rows: pd.DataFrame,
    members: pd.DataFrame,
    options: ReadOptions,
    runtime: Runtime,
    notes: tuple[str, ...],
) -> DenseMatrix:
    """Leave out the President, then lopsided votes, then members with few of the votes that remain."""
    president = members.pop("president").to_numpy(bool)
    vote = vote * ~president[column]
    yeas, nays = (np.bincount(row, vote == side, len(rows)) for side in (1, -1))
    close = np.minimum(yeas, nays) >= options.min_minority * (yeas + nays)
    served = np.bincount(column, (vote != 0) & close[row], len(members)) >= options.min_votes
    voters = served & ~president
    if not close.any() or not voters.any():
        raise InputError("no roll call or no member is left; lower --min-minority or --min-votes")
    kept = np.flatnonzero(close[row] & voters[column] & (vote != 0))
    kept = kept[np.argsort(row[kept], kind="stable")]
    row, column = (np.cumsum(close) - 1)[row[kept]], (np.cumsum(voters) - 1)[column[kept]]
    vote, shape = vote[kept], (int(close.sum()), int(voters.sum()))
    nay, spool = options.absence == "nay", Spool(np.int8, runtime.budget.room // 4, shape[1:])
    for first in range(0, shape[0], 1024):
        block, own = (
            np.full((min(1024, shape[0] - first), shape[1]), -nay, np.int8),
            slice(*np.searchsorted(row, [first, first + 1024])),
        )
        block[row[own] - first, column[own]] = vote[own]
        spool.append(block)
    left_out = {"the President": president.any(), f"{(~close).sum():,} lopsided votes": not close.all()}
    left_out[f"{(~served & ~president).sum():,} members with under {options.min_votes} votes"] = (
        ~served & ~president
    ).any()
    described = f"roll calls; an absence counts as {'a nay' if nay else 'missing'}"
    described += "".join(f"; left out {what}" for what, happened in left_out.items() if happened)
    matrix = DenseMatrix(
        array=spool.finish(), rows=rows[close], columns=members[voters], missing_code=None if nay else 0
    )
    return replace(matrix, notes=(described, *notes))
