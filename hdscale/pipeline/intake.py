"""A step that appends to a store: which files it has yet to take, taking them, and taking them out again."""

import datetime
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from hdscale.errors import InputError, StoreError
from hdscale.jobs import read_input
from hdscale.matrices.ingestion import changing, options_for, untaken
from hdscale.pipeline.dates import DatedPath
from hdscale.pipeline.spec import Step
from hdscale.readers.options import ReadOptions
from hdscale.readers.provenance import Recorded, check_unchanged, original, record_of
from hdscale.store.contents import Contents, Withdrawal, read_contents
from hdscale.store.folder import kind_of
from hdscale.store.listing import InputFile, input_files, names_file
from hdscale.store.locations import is_web, resolved
from hdscale.store.withdrawing import described, shown_beside, withdraw

# A web server cannot be listed, so it is asked for the files of this many days.
_WEB_DAYS = 14
_NOT_READING = ("source", "out", "append", "overwrite", "memory_limit")


class Delivery(NamedTuple):
    """Files that are taken together and set aside together: those of one date, or else a single file."""

    files: list[InputFile]
    date: str | None
    # The run names these very files, as against finding them by a pattern or under an earlier date.
    is_named: bool


class Taken(NamedTuple):
    summary: list[str]
    # Why files could not be read, less what an earlier run has said of files that this one does not name.
    errors: list[str]
    changed: bool


class Intake:
    def __init__(self, step: Step) -> None:
        self.step, self.out = step, step.options["out"]
        self._path, self._memory_limit = resolved(self.out), step.options.get("memory_limit")
        self._reading = {key: value for key, value in step.options.items() if key not in _NOT_READING}

    @property
    def contents(self) -> Contents:
        return read_contents(self._path) if kind_of(self._path) else Contents("")

    def waiting(self) -> list[tuple[Delivery, list[Recorded]]]:
        """The deliveries with files that the store has yet to take, in order, each with those files."""
        contents = self.contents
        options = options_for(contents, self.out, self._reading)
        deliveries = [one for source in self.step.sources for one in self._deliveries(source, contents, options)]
        failed = [one for one in contents.withdrawn if one.reason == "gate"]
        found = self._untaken(deliveries, contents, options, failed, only_named=True)
        # With nothing at all in the store the gate itself may have been wrong, so all that it failed are tried again.
        return (
            found if found or contents.parts else self._untaken(deliveries, contents, options, failed, only_named=False)
        )

    def has_work(self) -> bool:
        """Whether there are files to take that no earlier run has found unreadable, or parts that wait for a gate."""
        unreadable = self.contents.unreadable
        return bool(self.pending) or any(
            record.digest not in unreadable for _, new in self.waiting() for _, record in new
        )

    def take(self) -> Taken:
        """Append each waiting delivery as a pending part. One that cannot be read does not hold up the others."""
        summary, errors, unreadable, changed = [], [], [], False
        with changing(self.out, self._memory_limit) as (store, runtime):
            for delivery, new in self.waiting():
                files, records = [file for file, _ in new], [record for _, record in new]
                names = ", ".join(map(str, files[:3])) + (", ..." if len(files) > 3 else "")
                try:
                    matrix = read_input(files, options_for(store.contents, self.out, self._reading), runtime)
                    check_unchanged(files)
                    store.append(matrix, records, date=delivery.date)
                except StoreError:
                    raise
                except InputError as error:
                    unknown = [str(one.digest) for one in records if one.digest not in store.contents.unreadable]
                    unreadable += unknown
                    summary.append(f"Left out {names}, which cannot be read: {error}")
                    if delivery.is_named or unknown:
                        errors.append(str(error) if names in str(error) else f"{names}: {error}")
                    continue
                del matrix
                store.commit()
                summary.append(f"Took {names}: " + "; ".join(store.contents.notes) + ".")
                changed = True
            # A run that was killed may have left parts hidden.
            if kind_of(self._path) and (unreadable or self.contents.hidden):
                store.commit(unreadable=(*store.contents.unreadable, *unreadable))
        return Taken(summary, errors, changed)

    @property
    def pending(self) -> list[str]:
        """The ids of the parts that have yet to pass the pipeline's gates, in order of arrival."""
        return [part.id for part in self.contents.parts if part.pending]

    def hide(self, ids: Collection[str]) -> None:
        """Leave out the first of these parts and all after it, and show any others again."""
        parts = self.contents.parts
        hidden = max((len(parts) - at for at, part in enumerate(parts) if part.id in ids), default=0)
        if hidden != self.contents.hidden:
            with changing(self.out, self._memory_limit) as (store, _):
                store.commit(hidden=hidden)

    def accept(self, ids: Collection[str]) -> None:
        if set(ids) & set(self.pending):
            with changing(self.out, self._memory_limit) as (store, _):
                parts = store.contents.parts
                store.commit(
                    parts=tuple(replace(part, pending=False) if part.id in ids else part for part in parts), failures=0
                )

    def set_aside(self, part: str) -> list[str]:
        """Take a part out of the store, and say where it went."""
        with changing(self.out, self._memory_limit) as (store, runtime):
            withdrawn = withdraw(store, [part], "gate", runtime.budget, partial(original, store=self._path))
        said = [described(one, self.out) for one in withdrawn]
        if (failures := store.contents.failures) > 1:
            copies = shown_beside(self._path, f"{self._path.name}.set-aside")
            said.append(
                f"the last {failures} additions have all failed, so the gate or the older data may be at fault; "
                f"if so mend that, and append what is in {copies} again"
            )
        return said

    def _untaken(
        self,
        deliveries: list[Delivery],
        contents: Contents,
        options: ReadOptions,
        again: list[Withdrawal],
        *,
        only_named: bool,
    ) -> list[tuple[Delivery, list[Recorded]]]:
        found, seen = [], set()
        for delivery in deliveries:
            new = untaken(delivery.files, contents, self._path, options)
            # A date with a new file, such as a corrected one, also gets back the files that failed together with that.
            retries = new or delivery.is_named or not only_named
            if retries and again:
                new = untaken(delivery.files, contents, self._path, options, again)
            if new := [(file, record) for file, record in new if record.digest not in seen]:
                seen.update(record.digest for _, record in new)
                found.append((delivery, new))
        return found

    def _deliveries(self, source: DatedPath, contents: Contents, options: ReadOptions) -> Iterator[Delivery]:
        text = source.on(source.today)
        if source.is_dated:
            for day in self._days(source, contents, options):
                yield Delivery(input_files(source.on(day)), source.named_day(day), day == source.today)
            return
        files = input_files(text)
        is_named = len(files) == 1 and names_file(text, files[0])
        yield from (Delivery([file], None, is_named) for file in self._unstamped(files, contents, options))

    def _days(self, source: DatedPath, contents: Contents, options: ReadOptions) -> list[datetime.date]:
        """The run's own day, after any earlier ones whose files may be new."""
        if is_web(source.template):
            days = [source.today - datetime.timedelta(back) for back in range(_WEB_DAYS - 1, 0, -1)]
            known = {part.date for part in contents.parts} | {one.date for one in contents.withdrawn}
            # A server that does not say which version of a file it holds is not asked for it again.
            served = (
                day
                for day in days
                if any(file.version or source.named_day(day) not in known for file in _served(source.on(day)))
            )
            return [*served, source.today]
        new = self._unstamped(
            [file for pattern in source.on_any_day for file in input_files(pattern)], contents, options
        )
        return sorted({day for file in new if (day := source.day_of(str(file.place)))} | {source.today})

    def _unstamped(self, files: list[InputFile], contents: Contents, options: ReadOptions) -> list[InputFile]:
        """Less those that the store holds and that have not been touched since, which on most nights is nearly all."""
        held = {file.stamp for file in contents.files}
        return [file for file in files if record_of(file, self._path, options, read=False).stamp not in held]


def _served(url: str) -> list[InputFile]:
    """A server may answer for a file that it lacks with a refusal, as it does if the URL is signed for another."""
    try:
        return input_files(url)
    except InputError:
        return []
