"""Reading the numbers, dates and times by which a conversation's rows are sorted."""

import re
from collections.abc import Sequence
from datetime import UTC, date, datetime
from functools import lru_cache

from turnwise.storage.errors import BadInput, Remedy
from turnwise.storage.formats.logs.layout import DATES

DAY = 86_400

_NUMBER = re.compile(r"(?:[^\W\d]+[ _-]?|#)?(-?\d{1,30})(?:[.,](\d+))?\.?")
_GROUPED = re.compile(r"\d{1,3}(?:([,' \xa0\u202f])\d{3})(?:\1\d{3})*(?:\.\d+)?|\d{1,3}(?:\.\d{3}){2,}")
_DATE = re.compile(r"(\d{1,4}) ?[./年-] ?(\d{1,2}) ?[./月-] ?(\d{1,4})(?!\d)[日.,T]?\s*(.*)")
_CLOCK = re.compile(r"(?i)(\d{1,3})[:.](\d\d)(?:[:.](\d\d(?:[.,]\d+)?))?\s*(?:([ap])\.?m\.?)?")
_INNER_DATE = re.compile(r"(?<![\d:.-])(\d\d?)([./-])(\d\d?)\2(\d{4}|\d\d)(?![\d:])")
# How databases and data frames write an empty cell.
_MISSING = frozenset({"", "null", "none", "na", "n/a", "nan", "nat", "\\n", "-"})
# Hours from UTC. Any other abbreviation counts as UTC, which orders a file rightly if it uses only one.
_ZONES = {
    **{"PST": -8, "PDT": -7, "MST": -7, "MDT": -6, "CST": -6, "CDT": -5, "EST": -5, "EDT": -4},
    **{"BST": 1, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9, "AEST": 10, "AEDT": 11},
}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

# A cell's value when read day-first, and when read month-first. None where it cannot be read that way.
Moment = tuple[float | None, float | None]


class Scale:
    """Reads one column to sort by. Its values must be of one kind, and its dates all day-first or all month-first."""

    def __init__(self, header: str, dates: str | None) -> None:
        self.header = header
        self.kind = ""
        self.readings = [0, 1] if dates is None else [DATES.index(dates)]
        self.has_two_readings = False

    def read(self, cell: str) -> Moment | None:
        if (cell := cell.strip()).lower() in _MISSING:
            return None
        try:
            kind, moment = _moment(cell)
        except (ValueError, OverflowError):
            raise self._refusal(cell, "is no number, date or time that I can read") from None
        if kind != self.kind:
            if self.kind:
                raise self._refusal(cell, f"is a {kind}, where the rows above have a {self.kind}")
            self.kind = kind
        if moment[0] != moment[1]:
            self.has_two_readings = True
            before, self.readings = self.readings, [way for way in self.readings if moment[way] is not None]
            if not self.readings:
                raise self._refusal(cell, f"is no date if the column is {DATES[before[0]]}")
        return moment

    def values(self, moments: Sequence[Moment | None], reading: int) -> list[float]:
        """One conversation's sort keys, for a `reading` of 0 (day first) or 1. An empty cell repeats the one above."""
        given = [None if moment is None else moment[reading] for moment in moments]
        last = next((value for value in given if value is not None), 0.0)
        values = [last := last if value is None else value for value in given]
        if self.kind == "time of day" and max(values) < DAY:
            # A pause of more than half a day is likelier a conversation that runs past midnight.
            rising = sorted(values)
            for earlier, later in zip(rising, rising[1:], strict=False):
                if later - earlier > DAY / 2 and earlier < DAY / 4 and later > 3 * DAY / 4:
                    return [value + DAY * (value < later) for value in values]
        return values

    def _refusal(self, cell: str, cause: str) -> BadInput:
        return BadInput(f"{cell[:60]!r} in the column {self.header!r} {cause}. {Remedy.CORRECT_ORDER}")


def _moment(cell: str) -> tuple[str, Moment]:
    if len(cell) > 100:
        raise ValueError(cell)
    value: float
    if cell.isdecimal():
        return "number", (int(cell),) * 2
    if cell[4:5] == "-":
        try:
            return "date", (_seconds(datetime.fromisoformat(cell)),) * 2
        except ValueError:
            pass
    if _GROUPED.fullmatch(cell):
        value = float(re.sub(r"\D" if cell.count(".") > 1 else r"[^\d.]", "", cell))
        return "number", (value, value)
    if number := _NUMBER.fullmatch(cell):
        value = float(f"{number[1]}.{number[2] or 0}")
        return "number", (value, value)
    if dated := _DATE.fullmatch(cell):
        clock = _clock(dated[4]) if dated[4] else 0
        return "date", _dated(_days(*dated.group(1, 2, 3)), clock)
    if _CLOCK.fullmatch(cell):
        return "time of day", (_clock(cell),) * 2
    if re.fullmatch(r"\d(?:[.,]\d+)?[eE]\+?\d\d?", cell):
        return "number", (float(cell.replace(",", ".")),) * 2
    # After a weekday or a time, the general parser would put the month first wherever it can.
    if dated := _INNER_DATE.search(cell):
        return "date", _dated(_days(*dated.group(1, 3, 4)), _parsed(cell.replace(dated[0], "1970-01-01")))
    return "date", (_parsed(cell),) * 2


def _dated(days: Moment, clock: float) -> Moment:
    if days == (None, None):
        raise ValueError("no such day")
    one, other = (None if day is None else day + clock for day in days)
    return one, other


@lru_cache(4096)
def _days(first: str, second: str, third: str) -> Moment:
    def midnight(year: str, month: str, day: str) -> float | None:
        try:
            return (date(int(year) + 2000 * (len(year) < 3), int(month), int(day)) - _EPOCH.date()).days * DAY
        except ValueError:
            return None

    if len(first) > 2:
        return (midnight(first, second, third),) * 2
    return midnight(third, second, first), midnight(third, first, second)


def _clock(text: str) -> float:
    if not (clock := _CLOCK.fullmatch(text)):
        return _parsed(text)
    hours = int(clock[1]) % 12 + 12 * (clock[4].lower() == "p") if clock[4] else int(clock[1])
    return 3600 * hours + 60 * int(clock[2]) + float((clock[3] or "0").replace(",", "."))


def _parsed(text: str) -> float:
    """Seconds since 1970, by dateutil. It is the last resort, as it is some fifty times slower than the patterns."""
    from dateutil import parser

    def zone(name: str | None, offset: int | None) -> int:
        return offset or 3600 * _ZONES.get(name or "", 0)

    return _seconds(parser.parse(text, default=_EPOCH.replace(tzinfo=None), tzinfos=zone))


def _seconds(moment: datetime) -> float:
    return ((moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - _EPOCH).total_seconds()
