"""States and acts as MultiWOZ spells them, in both directions."""

from collections.abc import Iterable, Mapping
from typing import Any

from turnwise.storage.errors import BadInput
from turnwise.storage.formats.shapes import as_list, as_object, as_optional_object, as_text
from turnwise.storage.records import DONTCARE, Act, Slot, State

DOMAINS = ("attraction", "bus", "hospital", "hotel", "police", "restaurant", "taxi", "train")

_NO_VALUE = {"", "none", "not mentioned"}
_DONTCARE = {"dontcare", "dont care", "don't care", "do n't care", "do nt care"}
_BOOKING = {"hotel": {"day", "people", "stay"}, "restaurant": {"day", "people", "time"}}
_BOOKING |= {"train": {"people", "ticket"}, "bus": {"people"}}
_SPELLING = {"leaveat": "leaveAt", "arriveby": "arriveBy"}
_ACT_SPELLING = {"nooffer": "NoOffer", "nobook": "NoBook", "offerbook": "OfferBook", "offerbooked": "OfferBooked"}


def read_value(value: Any, what: str) -> str:
    text = as_text(value, what)
    plain = text.strip().lower()
    return "" if plain in _NO_VALUE else DONTCARE if plain in _DONTCARE else text


def read_state(metadata: Mapping[str, Any], before: State) -> tuple[State, dict[Slot, list[str]], dict[str, Any]]:
    """The state, each value's spellings, and the bookings by domain."""
    listed, booked = _read_values(metadata)
    state = {slot: before[slot] if before.get(slot) in each else each[0] for slot, each in listed.items()}
    return state, listed, booked


def _read_values(metadata: Mapping[str, Any]) -> tuple[dict[Slot, list[str]], dict[str, Any]]:
    """The script that converts 2.2 to this shape lists several spellings of a value."""
    values: dict[Slot, list[str]] = {}
    booked: dict[str, Any] = {}
    for domain, parts in metadata.items():
        for part in ("semi", "book"):
            for name, given in as_optional_object(as_object(parts, "a domain").get(part), f'"{part}"').items():
                if (part, name) == ("book", "booked"):
                    booked |= {domain.lower(): given} if given else {}
                elif given != "":
                    slot, what = Slot(domain.lower(), name.lower()), f"the value of {domain[:60]}.{name[:60]}"
                    listed = given if isinstance(given, list) else [given]
                    if spellings := [value for each in listed if (value := read_value(each, what))]:
                        values[slot] = spellings
    return values, booked


def read_acts(given: Any) -> tuple[Act, ...]:
    # The corpus writes "No Annotation" where a turn has no act.
    if isinstance(given, str):
        return ()
    acts = []
    for label, pairs in as_object(given, '"dialog_act"').items():
        domain, _, name = label.lower().rpartition("-")
        for pair in as_list(pairs, f"the act {label[:60]!r}") or [["none", "none"]]:
            if not isinstance(pair, list) or len(pair) != 2:
                raise BadInput(f"the act {label[:60]!r} must list pairs of a slot and a value")
            slot, value = read_value(pair[0], "an act's slot").lower(), read_value(pair[1], "an act's value")
            acts.append(Act(domain, name, slot, "" if value == "?" else value))
    return tuple(acts)


def write_state(state: State, booked: Mapping[str, Any]) -> dict[str, Any]:
    # Empty metadata means unlabeled, so an empty state needs a domain to be empty in.
    domains = [*(slot.domain for slot in state), *booked] or ["general"]
    metadata = {domain: {"book": {"booked": booked.get(domain, [])}, "semi": {}} for domain in domains}
    for (domain, name), value in state.items():
        metadata[domain]["book" if name in _BOOKING.get(domain, ()) else "semi"][_SPELLING.get(name, name)] = value
    return metadata


def write_acts(acts: Iterable[Act]) -> dict[str, list[list[str]]]:
    written: dict[str, list[list[str]]] = {}
    for act in acts:
        label = f"{_capital(act.domain)}-{_ACT_SPELLING.get(act.act) or _capital(act.act)}"
        pair = [_capital(act.slot) or "none", act.value or ("?" if act.slot and act.act == "request" else "none")]
        written.setdefault(label.lower() if act.domain == "general" else label, []).append(pair)
    return written


def _capital(name: str) -> str:
    return name[:1].upper() + name[1:] if name.isascii() else name
