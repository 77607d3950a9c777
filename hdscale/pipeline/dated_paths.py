"""Paths with a date in them, such as `incoming/ratings-${date-1}.csv`, and the files that earlier dates name."""

import datetime
import re
from dataclasses import dataclass
from functools import cached_property

# In a template, a date is its shift in days and its format, between these marks. No path can hold them.
_MARK = "\0"
_FIRST_DAY = datetime.date(1990, 1, 1)


def date_marker(shift: int, date_format: str) -> str:
    """What stands in a template for the date `shift` days from a run's own."""
    return f"{_MARK}{shift} {date_format}{_MARK}"


@dataclass(frozen=True)
class DatedPath:
    """A path or pattern in which each `date_marker` stands for a date. It may have none."""

    template: str
    today: datetime.date

    @cached_property
    def _texts(self) -> list[str]:
        """The text before, between and after the dates."""
        return self.template.split(_MARK)[::2]

    @cached_property
    def _dates(self) -> list[tuple[int, str]]:
        """Each date's shift in days, and its format."""
        markers = [marker.split(" ", 1) for marker in self.template.split(_MARK)[1::2]]
        return [(int(shift), date_format) for shift, date_format in markers]

    @property
    def is_dated(self) -> bool:
        return _MARK in self.template

    def path_on(self, day: datetime.date) -> str:
        """The path for the run of that day."""
        return self._insert(self._format_dates(day))

    def date_named_on(self, day: datetime.date) -> str:
        """The date that the path for the run of that day names."""
        shift, _ = self._dates[-1]
        return (day + datetime.timedelta(shift)).isoformat()

    @property
    def patterns_for_any_day(self) -> list[str]:
        """Patterns that match the files of all days, whether a path names them or their folder; and perhaps others."""
        marked = self._insert([re.sub(r"[^/]+", _MARK, text) for text in self._format_dates(self.today)])
        pattern = re.sub(f"[*{_MARK}]*{_MARK}[*{_MARK}]*", "*", marked).rstrip("/")
        return [pattern, f"{pattern}/**"]

    def day_of(self, path: str) -> datetime.date | None:
        """The last day up to today whose run names this file, or a folder that holds it."""
        match = self._regex.search(path)
        return self._day_by_formatted_dates.get(match.groups()) if match else None

    @cached_property
    def _regex(self) -> re.Pattern[str]:
        """It matches the path on any day, with a group for each date."""
        first, *between, last = self._texts
        # Folders before the first date are left out, since a listing may spell them in another way.
        regex = "/" + _as_regex(first.rpartition("/")[2])
        for date, text in zip(self._format_dates(self.today), [*between, last.rstrip("/")], strict=True):
            shapes = map(_regex_of_same_shape, re.findall(r"\d+|[^\W\d]+|.", date))
            regex += f"({''.join(shapes)}){_as_regex(text)}"
        return re.compile(regex + "(?:/|$)")

    @cached_property
    def _day_by_formatted_dates(self) -> dict[tuple[str, ...], datetime.date]:
        days = map(datetime.date.fromordinal, range(_FIRST_DAY.toordinal(), self.today.toordinal() + 1))
        return {self._format_dates(day): day for day in days}

    def _format_dates(self, day: datetime.date) -> tuple[str, ...]:
        return tuple((day + datetime.timedelta(shift)).strftime(form) for shift, form in self._dates)

    def _insert(self, dates: tuple[str, ...] | list[str]) -> str:
        first, *rest = self._texts
        return first + "".join(date + text for date, text in zip(dates, rest, strict=True))


def _as_regex(pattern: str) -> str:
    """A regular expression that matches at least what a piece of a path does, whether that is a pattern or not."""
    return ".*?".join(map(re.escape, re.split(r"\*\*/|[*?]|\[.*?\]", pattern)))


def _regex_of_same_shape(piece: str) -> str:
    """A regular expression for what may stand, in another date, in the place of a number, a word or a separator."""
    if piece.isdigit():
        return rf"\d{{1,{max(len(piece), 2)}}}"
    return r"\w+?" if piece.isalpha() else re.escape(piece)
