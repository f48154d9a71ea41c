"""When a dialog took place, and the periods that a trend is shown in."""

import re
from collections.abc import Callable, Collection
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from typing import Any

from turnwise.storage.records import Dialog

_DATE_KEY = re.compile("start|date|time|created", re.IGNORECASE)
# Seconds since 1970 that lie between the years 2001 and 2100. Smaller numbers are more likely durations.
_EPOCH_RANGE = 1e9, 4.1e9
# The longest span in days that each period suits, and the first day of the period that a day is in.
_PERIODS: dict[str, tuple[float, Callable[[date], date]]] = {
    "day": (21, lambda day: day),
    "week": (120, lambda day: day - timedelta(day.weekday())),
    "month": (3 * 366, lambda day: day.replace(day=1)),
    "year": (float("inf"), lambda day: day.replace(month=1, day=1)),
}


def day_of(dialog: Dialog) -> date | None:
    """The day in `meta.started`, or else in the first key of `meta` that is named like a date and holds one."""
    meta = dialog.meta or {}
    keys = ["started", *filter(_DATE_KEY.search, meta)]
    return next((day for key in keys if (day := _day(meta.get(key)))), None)


def _day(value: Any) -> date | None:
    """ISO 8601, or seconds or milliseconds since 1970. A date such as 03/04/2026 could be two days, so it is none."""
    text = str(value).strip()
    with suppress(ValueError):
        seconds = next((each for each in (float(text), float(text) / 1000) if _is_epoch(each)), None)
        return datetime.fromtimestamp(seconds, UTC).date() if seconds else None
    with suppress(ValueError):
        return date.fromisoformat(text[:10].replace("/", "-"))
    return None


def _is_epoch(seconds: float) -> bool:
    return _EPOCH_RANGE[0] <= seconds <= _EPOCH_RANGE[1]


def choose_period(days: Collection[date]) -> tuple[str, Callable[[date], date]]:
    """The period that suits these days, and the function that gives the first day of a day's period."""
    span = (max(days) - min(days)).days if days else 0
    return next((name, start) for name, (longest, start) in _PERIODS.items() if span <= longest)
