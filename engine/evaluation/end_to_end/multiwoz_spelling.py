"""One spelling for MultiWOZ's slots, values and placeholders, which every system writes in its own way."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache

from turnwise.storage.records import DONTCARE

# Normalised values by domain and normalised slot.
Belief = Mapping[str, Mapping[str, str]]

DOMAINS = ("attraction", "hospital", "hotel", "police", "restaurant", "taxi", "train")
TIME_SLOTS = ("leave", "arrive", "time")
# In capitals, so that no word of a normalised response can be mistaken for one.
PLACEHOLDER = re.compile(r"[A-Z]+")

_SLOTS = {"leaveat": "leave", "arriveby": "arrive", "price": "pricerange"}
_VALUES = {"": "", "none": "", "notmentioned": "", "donotcare": DONTCARE, "mutliplesports": "multiplesports"}
_PLACEHOLDERS = {
    spelling: name
    for name, spellings in {
        "ADDRESS": ("addr",),
        "CAR": ("taxitypes", "taxicolors"),
        "COUNT": ("choice", "stars", "people", "stay", "matchcount", "anumber"),
        "ID": ("trainid",),
        "OPEN": ("openhours",),
        "PHONE": ("taxiphone",),
        "PLACE": ("depart", "departure", "dest", "destination"),
        "POSTCODE": ("post",),
        "PRICE": ("pricerange", "ticket", "fee", "entrancefee", "pricesingle", "pricedouble", "pricefamily"),
        "REFERENCE": ("ref",),
        "TIME": ("leave", "leaveat", "arrive", "arriveby", "duration"),
    }.items()
    for spelling in spellings
}
_PLACEHOLDER_PREFIX = re.compile(rf"^(?:value|{'|'.join(DOMAINS)})[_ ]")
_CLOCK = re.compile(r"(\d{1,2})[:.]?(\d\d)?(am|pm)?")


def slot_name(slot: str) -> str:
    name = _letters(slot).removeprefix("book")
    return _SLOTS.get(name, name)


@lru_cache(maxsize=65536)
def slot_value(slot: str, value: str) -> str:
    """The value without case, spaces, punctuation or a leading article; a time as HH:MM. Empty if it is no value."""
    text = value.strip().lower()
    if slot in TIME_SLOTS and (clock := _CLOCK.fullmatch(text.replace(" ", ""))):
        hour = int(clock[1]) % 12 + 12 * (clock[3] == "pm") if clock[3] else int(clock[1])
        return f"{hour:02}:{clock[2] or '00'}"
    text = re.sub(r"\W", "", text.removeprefix("the ").replace("&", "and"))
    return _VALUES.get(text, text)


def belief(entries: Iterable[tuple[str, str, str]]) -> Belief:
    """Normalise (domain, slot, value) entries."""
    domains: dict[str, dict[str, str]] = {}
    for domain, slot, value in entries:
        name = slot_name(slot)
        if normalised := slot_value(name, value):
            domains.setdefault(domain.lower(), {})[name] = normalised
    return domains


def placeholder(spelling: str) -> str:
    """`value_postcode`, `hotel_postcode` and a span's `Post` are all POSTCODE."""
    name = _letters(_PLACEHOLDER_PREFIX.sub("", spelling.lower()))
    return _PLACEHOLDERS.get(name, name.upper())


def response_text(text: str) -> str:
    """Lower case, with placeholders in one spelling and the corpus's split contractions joined again."""
    text = re.sub(r" -(?:e?s|ly|er)\b", "", text.lower())
    text = re.sub(r" (n't|'(?:s|d|m|ll|re|ve))\b", r"\1", text)
    text = re.sub(r"\[([\w ]+)\](?:e?s\b)?", lambda match: f" {placeholder(match[1])} ", text)
    return " ".join(text.split())


def _letters(name: str) -> str:
    return re.sub(r"[^a-z]", "", name.lower())
