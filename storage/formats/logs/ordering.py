"""Putting a conversation's messages in order, by numbers, dates or times."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from itertools import pairwise, repeat

from dateutil import parser

from turnwise.storage.errors import BadInput, Remedy
from turnwise.storage.formats.logs.layout import DATES
from turnwise.storage.formats.logs.messages import Excerpt

DAY = 86_400
_EPOCH = datetime(1970, 1, 1)

_NUMBER = re.compile(r"(?:[^\W\d]+[ _-]?|#)?(-?\d+(?:[.,]\d+)?(?:[eE]\+?\d\d?)?)\.?")
_THOUSANDS = re.compile(r"\d{1,3}(?:([,' \xa0\u202f])\d{3})(?:\1\d{3})*(?:\.\d+)?|\d{1,3}(\.)\d{3}(?:\.\d{3})+")
_SHORT_DATE = re.compile(r"(?<![\d:.-])(\d\d?)([./-]) ?(\d\d?)\2 ?(?:\d{4}|\d\d)(?![\d:])")
_MINUTES = re.compile(r"[:.](?:(?<=\d:)|(?<=\d \d\.)|(?<=\d \d\d\.))(\d\d)(?:[:.](\d\d(?:[.,]\d+)?))?")
# How databases and data frames write an empty cell.
_MISSING = frozenset({"", "null", "none", "na", "n/a", "nan", "nat", "\\n", "-"})
# Hours from UTC. Any other abbreviation counts as UTC, which orders a file rightly if it uses only one.
_ZONES = {
    **{"PST": -8, "PDT": -7, "MST": -7, "MDT": -6, "CST": -6, "CDT": -5, "EST": -5, "EDT": -4},
    **{"BST": 1, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9, "AEST": 10, "AEDT": 11},
}

# A cell's value when read day-first, and when read month-first. None where it cannot be read that way.
Moment = tuple[int | float | None, int | float | None]
_EMPTY = (None, None)


class Order:
    """Sorts one log's conversations. It sees all of their excerpts first, since any date may settle the others."""

    def __init__(self, dates: str | None) -> None:
        self._readings = [0, 1] if dates is None else [DATES.index(dates)]
        self._kinds: dict[str, str] = {}  # by column: a number, a date or a time of day
        self._steps: Counter[bool] = Counter()  # neighbouring rows of a conversation, by whether the time rose
        self._last: tuple[str, float | None] = ("", None)
        self.is_ambiguous = False
        self.empty: Counter[str] = Counter()  # rows with nothing to sort by, by their first column

    def see(self, excerpt: Excerpt) -> list[Moment]:
        """The values by which this excerpt is sorted."""
        if not (moments := [*map(self._read, excerpt.order, excerpt.order.values(), repeat(excerpt.place))]):
            return []
        (group, last), now = self._last, moments[0][self._readings[0]]
        if now is None:
            self.empty[next(iter(excerpt.order))] += moments.count(_EMPTY) == len(moments)
        elif group == excerpt.group and last not in (None, now):
            self._steps[now > last] += 1
        self._last = excerpt.group, now
        return moments

    def _read(self, column: str, cell: str, place: str) -> Moment:
        if (text := cell.strip()).lower() in _MISSING:
            return _EMPTY
        try:
            kind, moment = _moment(text)
        except (ValueError, OverflowError):
            raise _refusal(place, cell, column, "is no number, date or time that I can read") from None
        if kind != self._kinds.setdefault(column, kind):
            raise _refusal(place, cell, column, f"is a {kind}, where the rows above have a {self._kinds[column]}")
        if moment[0] != moment[1]:
            self.is_ambiguous = True
            before, self._readings = self._readings, [way for way in self._readings if moment[way] is not None]
            if not self._readings:
                raise _refusal(place, cell, column, f"is no date if the column is {DATES[before[0]]}")
        return moment

    def positions(self, rows: Sequence[Sequence[Moment]], ties: Sequence[bool] = ()) -> list[int]:
        """The rows' indices, in order. `ties` settles equal rows, but only where the file's own order is shuffled."""
        indices = list(range(len(rows)))[:: -1 if self._steps[False] and not self._steps[True] else 1]

        def sort(reading: int) -> list[int]:
            columns = [self._values([rows[index][key][reading] for index in indices]) for key in range(len(rows[0]))]
            keys = list(zip(*columns, strict=True))
            if ties and keys != sorted(keys):
                keys = [(*key, ties[index]) for key, index in zip(keys, indices, strict=True)]
            return [indices[place] for place in sorted(range(len(keys)), key=keys.__getitem__)]

        order = sort(self._readings[0])
        if self.is_ambiguous and self._readings[1:] and order != sort(1):
            raise BadInput(
                "the order of its messages depends on whether a date such as 01/02 starts with the day or the month. "
                f"{Remedy.CHOOSE_DATE_ORDER}"
            )
        return order

    def date_of(self, cell: str) -> str | None:
        """A date or an epoch time in ISO 8601. None if it is neither, or if it could be either of two days."""
        with suppress(ValueError, OverflowError, OSError):
            kind, moment = _moment(cell.strip())
            [seconds] = {value for way in self._readings if (value := moment[way]) is not None}
            while kind == "number" and seconds > 1e11:
                seconds /= 1000
            if 5e8 < seconds < 4e9:
                return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds").replace("+00:00", "Z")
        return None

    def _values(self, given: Sequence[float | None]) -> list[float]:
        """One column's keys in a conversation. An empty cell repeats the one above."""
        last = next((value for value in given if value is not None), 0.0)
        values = [last := last if value is None else value for value in given]
        if "time of day" in self._kinds.values() and max(values) < DAY:
            # A pause of more than half a day is likelier a conversation that runs past midnight.
            for earlier, later in pairwise(sorted(values)):
                if earlier < DAY / 4 and later > 3 * DAY / 4:
                    return [value + DAY * (value < later) for value in values]
        return values


def is_newest_first(times: Sequence[str]) -> bool:
    """Whether the times of a whole conversation's messages fall, as in many help desks' APIs."""
    with suppress(ValueError, OverflowError):
        # Most conversations are settled by their two ends.
        for compared in (times[:: max(len(times) - 1, 1)], times):
            readings = [each for each in zip(*(_moment(time)[1] for time in compared), strict=True) if None not in each]
            if not readings or any(list(each) != sorted(each)[::-1] or each[0] == each[-1] for each in readings):
                return False
        return True
    return False


def _refusal(place: str, cell: str, column: str, cause: str) -> BadInput:
    return BadInput(f"{place}: {cell[:60]!r} in the column {column!r} {cause}. {Remedy.CORRECT_ORDER}")


def _moment(cell: str) -> tuple[str, Moment]:
    if len(cell) > 100:
        raise ValueError(cell)
    if cell.isdecimal():
        return "number", (int(cell),) * 2
    if cell[4:5] == "-":
        try:
            return "date", (_seconds(datetime.fromisoformat(cell)),) * 2
        except ValueError:
            pass
    if ":" not in cell:
        grouped = _THOUSANDS.fullmatch(cell)
        if number := _NUMBER.fullmatch(cell.replace(grouped[1] or grouped[2], "") if grouped else cell):
            return "number", (float(number[1].replace(",", ".")),) * 2
    if not (clock := _MINUTES.search(cell)):
        return "date", _hour(cell)
    # dateutil would take longer than all the rest of an import, so it sees each hour once.
    one, other = _hour(f"{cell[: clock.start()]}:00{cell[clock.end() :]}")
    seconds = 60 * int(clock[1]) + float((clock[2] or "0").replace(",", "."))
    kind = "time of day" if len(cell) < 16 and clock.start() < 4 else "date"
    return kind, (None if one is None else one + seconds, None if other is None else other + seconds)


@lru_cache(20_000)
def _hour(text: str) -> Moment:
    def parsed(day_first: bool) -> float:
        plain = text.translate(str.maketrans("年月日", "-- "))
        return _seconds(parser.parse(plain, default=_EPOCH, dayfirst=day_first, tzinfos=_zone))

    if elapsed := re.fullmatch(r"(\d+):00", text):
        return (3600 * int(elapsed[1]),) * 2
    if not (date := _SHORT_DATE.search(text)):
        return (parsed(False),) * 2
    if min(int(date[1]), int(date[3])) > 12:
        raise ValueError(text)
    return parsed(True) if int(date[3]) <= 12 else None, parsed(False) if int(date[1]) <= 12 else None


def _zone(name: str | None, offset: int | None) -> int:
    return offset or 3600 * _ZONES.get(name or "", 0)


def _seconds(moment: datetime) -> float:
    return moment.timestamp() if moment.tzinfo else (moment - _EPOCH).total_seconds()
