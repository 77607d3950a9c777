"""Making a store, and adding to one."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from hdscale.declarations.shared import Data, Location, Size
from hdscale.errors import InputError, OutputExists, quote_some
from hdscale.execution.runtime import Runtime
from hdscale.jobs import open_runtime, read_input
from hdscale.readers.options import Purpose, ReadOptions
from hdscale.readers.provenance import RecordedFile, check_unchanged, find_new_files, record_files
from hdscale.readers.source import list_files
from hdscale.store.appended.appending import Appender
from hdscale.store.appended.contents import Contents, Withdrawal
from hdscale.store.appended.merging import AppendedMatrix
from hdscale.store.appended.withdrawing import ENTRIES_STORE, display_relative_name, from_relative_name, restore
from hdscale.store.files.input_files import InputFile, is_single_file
from hdscale.store.files.locations import Place, is_location
from hdscale.store.files.workspace import lock_output
from hdscale.store.format.matrix_store import write_matrix
from hdscale.store.format.opening import read_kind
from hdscale.store.format.ownership import check_target
from hdscale.store.matrix import SparseMatrix
from hdscale.store.replacing import can_replace_without_loss


@contextmanager
def lock_for_appending(out: Location, memory_limit: Size | None = None) -> Iterator[tuple[Appender, Runtime]]:
    """Lock a sparse store, which need not exist yet, to add parts to it or take them out."""
    check_target(out, matrix=True, replacing=False)
    with lock_output(out) as workspace, open_runtime(out, memory_limit) as runtime:
        yield Appender(workspace, runtime.local), runtime.local


def options_for_append(contents: Contents, out: Location, reading: Mapping[str, Any]) -> ReadOptions:
    """The reading options for an append. The store has settled what an absent entry means."""
    if not contents.parts or reading.get("absent") == contents.absent:
        return ReadOptions.parse(reading)
    if reading.get("absent") is not None:
        raise InputError(f"in {out} an absent entry is {contents.absent}, not {reading['absent']}")
    return ReadOptions.parse({**reading, "absent": contents.absent}, Purpose(needs_values=contents.absent == "missing"))


def find_untaken(
    files: Sequence[InputFile],
    contents: Contents,
    path: Place,
    options: ReadOptions,
    to_retry: Sequence[Withdrawal] = (),
) -> list[RecordedFile]:
    """The files that the store neither holds nor has set aside, but for those of the withdrawals `to_retry`."""
    set_aside = [withdrawal for withdrawal in contents.withdrawn if withdrawal not in to_retry]
    return find_new_files(
        files, [*contents.files, *(file for withdrawal in set_aside for file in withdrawal.files)], path, options
    )


def append_files(
    source: Data, path: Place, reading: Mapping[str, Any], runtime: Runtime
) -> tuple[list[str], AppendedMatrix | None]:
    """Add the source's new files to the store at `path`.

    Returns notes on what was added and what was left out, and the whole matrix if its labels are in memory.
    """
    with lock_output(path) as workspace:
        store = Appender(workspace, runtime.local)
    options = options_for_append(store.contents, path, reading)
    listed = list_files(source)
    copies = _find_set_aside_copies(listed, store.contents, path, options)
    notes = restore(store, set(copies.values()), pending=True)
    files = [file for file in listed if file not in copies]
    # Where the copy has been deleted, naming the file itself is the way to take it back.
    is_named = len(listed) == 1 and is_location(source) and is_single_file(source, listed[0])
    without_copy = [
        withdrawal
        for withdrawal in store.contents.withdrawn
        if is_named and not (path.parent / withdrawal.folder).exists()
    ]
    new = find_untaken(files, store.contents, path, options, without_copy)
    taken = [file for file, _ in new]
    notes += _describe_left_out(set(files) - set(taken), store.contents, path, options)
    whole = None
    if new or not listed:
        matrix = read_input(taken or source, options, runtime)
        records = [record for _, record in new]
        check_unchanged(taken)
        if read_kind(path):
            store.append(matrix, records)
            store.commit()
            whole = store.open_matrix()
        else:
            write_matrix(matrix, path, runtime.local.budget, records)
        notes = [*store.contents.notes, *notes] if store.contents.parts else [*matrix.notes, *notes]
    return notes, whole


def _find_set_aside_copies(
    files: list[InputFile], contents: Contents, path: Place, options: ReadOptions
) -> dict[InputFile, str]:
    """Those of the files that the store itself set aside and that are unchanged, each with the id of its part."""
    withdrawal_by_folder = {
        from_relative_name(path, withdrawal.folder): withdrawal for withdrawal in contents.withdrawn
    }
    copies = {}
    for file in files:
        withdrawal = withdrawal_by_folder.get(getattr(file.place, "parent", None))
        if withdrawal and (
            file.place.name == ENTRIES_STORE or not find_new_files([file], withdrawal.files, path, options)
        ):
            copies[file] = withdrawal.id
    return copies


def _describe_left_out(files: set[InputFile], contents: Contents, path: Place, options: ReadOptions) -> list[str]:
    notes = []
    folder_by_digest = {
        file.digest: withdrawal.folder for withdrawal in contents.withdrawn for file in withdrawal.files
    }
    for file, record in find_new_files(files, contents.files, path, options) if folder_by_digest else ():
        if record.digest in folder_by_digest:
            files = files - {file}
            folder = display_relative_name(path, folder_by_digest[record.digest])
            notes.append(f"{file} was left out, because it was set aside; to take it back, append its copy in {folder}")
    if files:
        names = quote_some(sorted(str(file)[-40:] for file in files))
        notes.append(f"{len(files):,} file(s) were left out, because the store holds their content already: {names}")
    return notes


def replace_store(
    source: Data, out: Location, path: Place, options: ReadOptions, overwrite: bool, runtime: Runtime
) -> None:
    """Write the source as the store at `path`. Without `overwrite`, a store there must lose nothing by that."""
    files = list_files(source)
    with record_files(files, path, options) as recorded:
        matrix = read_input(files or source, options, runtime)
        records = recorded(isinstance(matrix, SparseMatrix))
    if read_kind(path) and not overwrite and not can_replace_without_loss(path, matrix, records, runtime.local):
        raise OutputExists(f"{out} holds other data; add to it with --append")
    write_matrix(matrix, path, runtime.local.budget, records)
