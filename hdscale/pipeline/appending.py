"""A step that appends to a store: which files it has yet to take, taking them, and taking them out again."""

import datetime
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from hdscale.errors import InputError, StoreError
from hdscale.jobs import read_input
from hdscale.matrices.ingestion import find_untaken, lock_for_appending, options_for_append
from hdscale.pipeline.dated_paths import DatedPath
from hdscale.pipeline.definition import Step
from hdscale.readers.options import ReadOptions
from hdscale.readers.provenance import RecordedFile, check_unchanged, find_original, make_record
from hdscale.store.appended.contents import Contents, Withdrawal, read_contents
from hdscale.store.appended.withdrawing import describe_withdrawal, display_relative_name, withdraw
from hdscale.store.files.input_files import InputFile, is_single_file, list_source
from hdscale.store.files.locations import is_web, resolve_location
from hdscale.store.format.opening import read_kind

# A web server cannot be listed, so it is asked for the files of this many days.
_WEB_DAYS = 14


class Delivery(NamedTuple):
    """Files that are taken together and set aside together: those of one date, or else a single file."""

    files: list[InputFile]
    date: str | None
    # The run names these very files, as against finding them by a pattern or under an earlier date.
    is_named: bool


class AppendOutcome(NamedTuple):
    """What became of the files that were waiting."""

    summary: list[str]
    # Why files could not be read, less what an earlier run has said of files that this one does not name.
    errors: list[str]
    has_changed: bool


class AppendStep:
    """An `ingest` step with `append: true`. What it appends is pending until the pipeline's gates have passed it."""

    def __init__(self, step: Step) -> None:
        self.step = step
        self.out = step.options["out"]
        self._path = resolve_location(self.out)
        self._memory_limit = step.options.get("memory_limit")
        self._reading = {key: value for key, value in step.options.items() if key not in step.function.options}

    def read_contents(self) -> Contents:
        return read_contents(self._path) if read_kind(self._path) else Contents("")

    def find_waiting(self) -> list[tuple[Delivery, list[RecordedFile]]]:
        """The deliveries with files that the store has yet to take, in order, each with those files."""
        contents = self.read_contents()
        options = options_for_append(contents, self.out, self._reading)
        deliveries = [one for source in self.step.sources for one in self._list_deliveries(source, contents, options)]
        failed = [one for one in contents.withdrawn if one.reason == "gate"]
        found = self._find_untaken(deliveries, contents, options, failed, only_named=True)
        if found or contents.parts:
            return found
        # With nothing at all in the store the gate itself may have been wrong, so all that it failed are tried again.
        return self._find_untaken(deliveries, contents, options, failed, only_named=False)

    def has_work(self) -> bool:
        """Whether there are files to take that no earlier run has found unreadable, or parts that wait for a gate."""
        unreadable = self.read_contents().unreadable
        return bool(self.pending_parts) or any(
            record.digest not in unreadable for _, new in self.find_waiting() for _, record in new
        )

    def take_new_files(self) -> AppendOutcome:
        """Append each waiting delivery as a pending part. One that cannot be read does not hold up the others."""
        summary, errors, unreadable = [], [], []
        has_changed = False
        with lock_for_appending(self.out, self._memory_limit) as (store, runtime):
            for delivery, new in self.find_waiting():
                files = [file for file, _ in new]
                records = [record for _, record in new]
                names = ", ".join(map(str, files[:3])) + (", ..." if len(files) > 3 else "")
                try:
                    matrix = read_input(files, options_for_append(store.contents, self.out, self._reading), runtime)
                    check_unchanged(files)
                    store.append(matrix, records, date=delivery.date)
                except StoreError:
                    raise
                except InputError as error:
                    newly_unreadable = [
                        str(record.digest) for record in records if record.digest not in store.contents.unreadable
                    ]
                    unreadable += newly_unreadable
                    summary.append(f"Left out {names}, which cannot be read: {error}")
                    if delivery.is_named or newly_unreadable:
                        errors.append(str(error) if names in str(error) else f"{names}: {error}")
                    continue
                del matrix
                store.commit()
                summary.append(f"Took {names}: " + "; ".join(store.contents.notes) + ".")
                has_changed = True
            # A run that was killed may have left parts hidden.
            if read_kind(self._path) and (unreadable or self.read_contents().hidden):
                store.commit(unreadable=(*store.contents.unreadable, *unreadable))
        return AppendOutcome(summary, errors, has_changed)

    @property
    def pending_parts(self) -> list[str]:
        """The ids of the parts that have yet to pass the pipeline's gates, in order of arrival."""
        return [part.id for part in self.read_contents().parts if part.pending]

    def hide(self, ids: Collection[str]) -> None:
        """Leave out the first of these parts and all after it, and show any others again."""
        parts = self.read_contents().parts
        hidden = max((len(parts) - position for position, part in enumerate(parts) if part.id in ids), default=0)
        if hidden != self.read_contents().hidden:
            with lock_for_appending(self.out, self._memory_limit) as (store, _):
                store.commit(hidden=hidden)

    def accept(self, ids: Collection[str]) -> None:
        """Mark these parts as having passed the gates."""
        if set(ids) & set(self.pending_parts):
            with lock_for_appending(self.out, self._memory_limit) as (store, _):
                parts = store.contents.parts
                store.commit(
                    parts=tuple(replace(part, pending=False) if part.id in ids else part for part in parts), failures=0
                )

    def set_aside(self, part: str) -> list[str]:
        """Take a part out of the store, and say where it went."""
        with lock_for_appending(self.out, self._memory_limit) as (store, runtime):
            withdrawn = withdraw(store, [part], "gate", runtime.budget, partial(find_original, store=self._path))
        messages = [describe_withdrawal(one, self.out) for one in withdrawn]
        if (failures := store.contents.failures) > 1:
            copies = display_relative_name(self._path, f"{self._path.name}.set-aside")
            messages.append(
                f"the last {failures} additions have all failed, so the gate or the older data may be at fault; "
                f"if so mend that, and append what is in {copies} again"
            )
        return messages

    def _find_untaken(
        self,
        deliveries: list[Delivery],
        contents: Contents,
        options: ReadOptions,
        to_retry: list[Withdrawal],
        *,
        only_named: bool,
    ) -> list[tuple[Delivery, list[RecordedFile]]]:
        """Files that were set aside are passed over, unless they are `to_retry` and their delivery may be retried."""
        found = []
        seen = set()
        for delivery in deliveries:
            new = find_untaken(delivery.files, contents, self._path, options)
            # A date with a new file, such as a corrected one, also gets back the files that failed together with that.
            may_retry = new or delivery.is_named or not only_named
            if may_retry and to_retry:
                new = find_untaken(delivery.files, contents, self._path, options, to_retry)
            if new := [(file, record) for file, record in new if record.digest not in seen]:
                seen.update(record.digest for _, record in new)
                found.append((delivery, new))
        return found

    def _list_deliveries(self, source: DatedPath, contents: Contents, options: ReadOptions) -> Iterator[Delivery]:
        text = source.path_on(source.today)
        if source.is_dated:
            for day in self._days_to_check(source, contents, options):
                yield Delivery(list_source(source.path_on(day)), source.date_named_on(day), day == source.today)
            return
        files = list_source(text)
        is_named = len(files) == 1 and is_single_file(text, files[0])
        yield from (Delivery([file], None, is_named) for file in self._drop_unchanged(files, contents, options))

    def _days_to_check(self, source: DatedPath, contents: Contents, options: ReadOptions) -> list[datetime.date]:
        """The run's own day, after any earlier ones whose files may be new."""
        if is_web(source.template):
            days = [source.today - datetime.timedelta(back) for back in range(_WEB_DAYS - 1, 0, -1)]
            known = {part.date for part in contents.parts} | {one.date for one in contents.withdrawn}
            # A server that does not say which version of a file it holds is not asked for it again.
            served = (
                day
                for day in days
                if any(
                    file.version or source.date_named_on(day) not in known
                    for file in _list_served_files(source.path_on(day))
                )
            )
            return [*served, source.today]
        new = self._drop_unchanged(
            [file for pattern in source.patterns_for_any_day for file in list_source(pattern)], contents, options
        )
        return sorted({day for file in new if (day := source.day_of(str(file.place)))} | {source.today})

    def _drop_unchanged(self, files: list[InputFile], contents: Contents, options: ReadOptions) -> list[InputFile]:
        """Leave out the files that the store holds and that are untouched since. On most nights that is nearly all."""
        held_stamps = {file.stamp for file in contents.files}
        return [file for file in files if make_record(file, self._path, options, read=False).stamp not in held_stamps]


def _list_served_files(url: str) -> list[InputFile]:
    """A server may answer for a file that it lacks with a refusal, as it does if the URL is signed for another."""
    try:
        return list_source(url)
    except InputError:
        return []
