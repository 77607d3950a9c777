"""Paths with a date in them, such as `incoming/ratings-${date-1}.csv`, and the files that earlier dates name."""

import datetime
import re
from dataclasses import dataclass
from functools import cached_property

# In a template, a date is its shift in days and its format, between these marks. No path can hold them.
_MARK = "\0"
_FIRST_DAY = datetime.date(1990, 1, 1)


def date_marker(shift: int, pattern: str) -> str:
    return f"{_MARK}{shift} {pattern}{_MARK}"


@dataclass(frozen=True)
class DatedPath:
    """A path or pattern in which each `date_marker` stands for a date. It may have none."""

    template: str
    today: datetime.date

    @cached_property
    def _pieces(self) -> tuple[list[str], list[tuple[int, str]]]:
        """The text around the dates, and each date's shift and format."""
        pieces = self.template.split(_MARK)
        dates = [piece.split(" ", 1) for piece in pieces[1::2]]
        return pieces[::2], [(int(shift), pattern) for shift, pattern in dates]

    @property
    def is_dated(self) -> bool:
        return _MARK in self.template

    def on(self, day: datetime.date) -> str:
        """The path for the run of that day."""
        return self._with(self._written(day))

    def named_day(self, day: datetime.date) -> str:
        """The date that the path for the run of that day names."""
        return (day + datetime.timedelta(self._pieces[1][-1][0])).isoformat()

    @property
    def on_any_day(self) -> list[str]:
        """Patterns that match the files of all days, whether a path names them or their folder; and perhaps others."""
        marked = self._with([re.sub(r"[^/]+", _MARK, text) for text in self._written(self.today)])
        pattern = re.sub(f"[*{_MARK}]*{_MARK}[*{_MARK}]*", "*", marked).rstrip("/")
        return [pattern, f"{pattern}/**"]

    def day_of(self, path: str) -> datetime.date | None:
        """The last day up to today whose run names this file, or a folder that holds it."""
        match = self._expression.search(path)
        return self._days.get(match.groups()) if match else None

    @cached_property
    def _expression(self) -> re.Pattern[str]:
        (first, *rest), written = self._pieces[0], self._written(self.today)
        # Folders before the first date are left out, since a listing may spell them in another way.
        expression = "/" + _as_expression(first.rpartition("/")[2])
        for date, text in zip(written, rest, strict=True):
            runs = re.findall(r"\d+|[^\W\d]+|.", date)
            shapes = (
                rf"\d{{1,{max(len(run), 2)}}}" if run.isdigit() else r"\w+?" if run.isalpha() else re.escape(run)
                for run in runs
            )
            expression += f"({''.join(shapes)}){_as_expression(text.rstrip('/') if text is rest[-1] else text)}"
        return re.compile(expression + "(?:/|$)")

    @cached_property
    def _days(self) -> dict[tuple[str, ...], datetime.date]:
        days = map(datetime.date.fromordinal, range(_FIRST_DAY.toordinal(), self.today.toordinal() + 1))
        return {self._written(day): day for day in days}

    def _written(self, day: datetime.date) -> tuple[str, ...]:
        return tuple((day + datetime.timedelta(shift)).strftime(pattern) for shift, pattern in self._pieces[1])

    def _with(self, dates: tuple[str, ...] | list[str]) -> str:
        first, *rest = self._pieces[0]
        return first + "".join(date + text for date, text in zip(dates, rest, strict=True))


def _as_expression(pattern: str) -> str:
    """An expression that matches at least what a piece of a path does, whether that is a pattern or not."""
    return ".*?".join(map(re.escape, re.split(r"\*\*/|[*?]|\[.*?\]", pattern)))
