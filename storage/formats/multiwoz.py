"""MultiWOZ 2.0 and 2.1: one JSON object of dialogs by id, each with a `log` of alternating messages."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import IO, Any

from turnwise.storage import jsontext
from turnwise.storage.checks import check_dialog, check_length
from turnwise.storage.errors import BadInput
from turnwise.storage.formats import native
from turnwise.storage.formats.jsonstream import at, check_nesting, open_json
from turnwise.storage.formats.shapes import as_list, as_object, as_optional_object, as_text
from turnwise.storage.formats.sources import Source
from turnwise.storage.records import DONTCARE, Act, Dialog, Slot, Split, State, Turn
from turnwise.storage.schema import Schema, SlotSpec

# The key of `Turn.extra` for the annotations that Turnwise has no use for: user acts, spans and bookings.
ANNOTATIONS = "multiwoz"

_ALTERED = "labels exactly (it has no place for capitals in names, hyphens in acts, or the value 'none')"
_NO_VALUE = {"", "none", "not mentioned"}
_DONTCARE = {"dontcare", "dont care", "don't care", "do n't care", "do nt care"}
_LISTS: dict[str, Split] = {"vallistfile": "dev", "testlistfile": "test"}
_ACT_FILES = {"dialogue_acts", "system_acts"}
_BOOKING = {"hotel": {"day", "people", "stay"}, "restaurant": {"day", "people", "time"}}
_BOOKING |= {"train": {"people", "ticket"}, "bus": {"people"}}
_SPELLING = {"leaveat": "leaveAt", "arriveby": "arriveBy"}
_ACT_SPELLING = {"nooffer": "NoOffer", "nobook": "NoBook", "offerbook": "OfferBook", "offerbooked": "OfferBooked"}

# The aliases are the names that the corpus's acts use for these slots.
_SPECS = {
    "leaveat": SlotSpec(kind="time", open=True, aliases=("leave",), column="leaveAt", match="at_least"),
    "arriveby": SlotSpec(kind="time", open=True, aliases=("arrive",), column="arriveBy", match="at_most"),
    "time": SlotSpec(kind="time", open=True),
    "people": SlotSpec(kind="number"),
    "stay": SlotSpec(kind="number"),
    "stars": SlotSpec(kind="number"),
    "day": SlotSpec(kind="day", open=False),
    "area": SlotSpec(kind="area", open=False),
    "pricerange": SlotSpec(kind="price", open=False, aliases=("price",)),
    "parking": SlotSpec(kind="boolean", open=False),
    "internet": SlotSpec(kind="boolean", open=False),
    "name": SlotSpec(kind="place", open=True),
    "departure": SlotSpec(kind="place", open=True, aliases=("depart",)),
    "destination": SlotSpec(kind="place", open=True, aliases=("dest",)),
}
IMPLIED = Schema(
    slots={
        Slot(domain, name): spec
        for domain in ("attraction", "bus", "hospital", "hotel", "restaurant", "taxi", "train")
        for name, spec in _SPECS.items()
    },
    roles={"request": "request", "nooffer": "cannot_help", "nobook": "cannot_help"},
)


def recognises(source: Source) -> bool:
    with open_json(source) as stream:
        if stream.peek() != "{":
            return False
        _, key, first = next(stream.members(), ("", "", None))
        if not (isinstance(first, dict) and "log" in first):
            return False
    # A native dialog may begin with an object that has a "log" too.
    log = first["log"]
    return key != "meta" and ("goal" in first or (isinstance(log, list) and all(isinstance(m, dict) for m in log)))


def is_companion(source: Source) -> bool:
    """Whether this is one of the files that the corpus's zip holds beside its dialogs."""
    return uses(source) or _stem(source).endswith("_db")


def uses(source: Source) -> bool:
    return _stem(source) in _LISTS or _stem(source) in _ACT_FILES


def _stem(source: Source) -> str:
    return source.filename.lower().partition(".")[0]


def read(sources: Sequence[Source], siblings: Sequence[Source]) -> Iterator[tuple[str, Dialog]]:
    """The corpus's zip holds the lists of dev and test dialogs beside them and, in 2.0, the system's acts."""
    splits: dict[str, Split] = {}
    acts: dict[str, Any] = {}
    for sibling in siblings:
        stem = _stem(sibling)
        if stem in _LISTS:
            splits |= dict.fromkeys(map(_bare, sibling.read_whole().split()), _LISTS[stem])
        elif stem in _ACT_FILES:
            with open_json(sibling) as stream:
                acts |= {_bare(name): turns for _, name, turns in stream.members()}
    for source in sources:
        with open_json(source) as stream:
            for line, name, value in stream.members():
                place = f"{line}, dialog {name[:60]!r}"
                with at(place):
                    dialog = _dialog(
                        name, value, as_optional_object(acts.get(_bare(name)), "its entry in the acts file")
                    )
                yield place, replace(dialog, split=splits.get(_bare(name), "train")) if splits else dialog
            stream.finish()


def without_goal(meta: Mapping[str, Any] | None) -> Mapping[str, Any] | None:
    """A goal of this corpus spells out the dialog's states. Anything else that `meta` calls a goal stays."""
    if meta and isinstance(goal := meta.get("goal"), dict) and "message" in goal:
        return {**meta, "goal": {}}
    return meta


def _bare(name: str) -> str:
    return name.removesuffix(".json")


def _dialog(name: str, value: Any, separate_acts: Mapping[str, Any]) -> Dialog:
    record = as_object(value, "a dialog")
    log = as_list(record.get("log"), '"log"')
    check_length((len(log) + 1) // 2)
    turns = []
    for number, start in enumerate(range(0, len(log), 2), 1):
        with at(f"turn {number}"):
            user, *answer = (as_object(message, 'an entry of "log"') for message in log[start : start + 2])
            turns.append(_turn(user, answer[0] if answer else {"text": ""}, separate_acts.get(str(number))))
    if not any(turn.acts for turn in turns):
        turns = [replace(turn, acts=None, stamp=None if turn.state is None else turn.stamp) for turn in turns]
    meta = {key: item for key, item in record.items() if key not in ("log", native.RESERVED)}
    check_nesting(meta)
    dialog = Dialog(name, tuple(turns), *native.read_reserved(record), meta or None)
    check_dialog(dialog)
    return dialog


def _turn(user: Mapping[str, Any], system: Mapping[str, Any], separate_acts: Any) -> Turn:
    if "text" not in user or "text" not in system:
        raise BadInput('an entry of "log" has no "text"')
    metadata = as_optional_object(system.get("metadata"), '"metadata"')
    state, booked = _state(metadata)
    given = system.get("dialog_act", separate_acts)
    # The corpus writes "No Annotation" where a turn has no act.
    acts = None if given is None else () if isinstance(given, str) else _acts(given)
    annotations = {
        "user_acts": user.get("dialog_act"),
        "user_spans": user.get("span_info"),
        "system_spans": system.get("span_info"),
        "booked": booked,
    }
    annotations = {key: item for key, item in annotations.items() if item}
    check_nesting(annotations)
    return Turn(
        as_text(user["text"], '"text"'),
        as_text(system["text"], '"text"'),
        state if metadata else None,
        acts,
        stamp=native.read_stamp(system) if metadata or acts is not None else None,
        extra={ANNOTATIONS: annotations} if annotations else {},
    )


def _value(value: Any, what: str) -> str:
    text = as_text(value, what)
    plain = text.strip().lower()
    return "" if plain in _NO_VALUE else DONTCARE if plain in _DONTCARE else text


def _state(metadata: Mapping[str, Any]) -> tuple[State, dict[str, Any]]:
    state: dict[Slot, str] = {}
    booked: dict[str, Any] = {}
    for domain, parts in metadata.items():
        for part in ("semi", "book"):
            for name, given in as_optional_object(as_object(parts, "a domain").get(part), f'"{part}"').items():
                if (part, name) == ("book", "booked"):
                    booked |= {domain.lower(): given} if given else {}
                elif given != "" and (value := _value(given, f"the value of {domain[:60]}.{name[:60]}")):
                    state[Slot(domain.lower(), name.lower())] = value
    return state, booked


def _acts(given: Any) -> tuple[Act, ...]:
    acts = []
    for label, pairs in as_object(given, '"dialog_act"').items():
        domain, _, name = label.lower().rpartition("-")
        for pair in as_list(pairs, f"the act {label[:60]!r}") or [["none", "none"]]:
            if not isinstance(pair, list) or len(pair) != 2:
                raise BadInput(f"the act {label[:60]!r} must list pairs of a slot and a value")
            slot, value = _value(pair[0], "an act's slot").lower(), _value(pair[1], "an act's value")
            acts.append(Act(domain, name, slot, "" if value == "?" else value))
    return tuple(acts)


def write(dialogs: Iterable[Dialog], output: IO[str]) -> Counter[str]:
    lost: Counter[str] = Counter()
    output.write("{")
    for index, dialog in enumerate(dialogs):
        meta = dict(dialog.meta or {})
        log = [message for turn in dialog.turns for message in _messages(turn)]
        record = {"goal": {}, **meta, "log": log, native.RESERVED: native.reserved_to_json(dialog)}
        output.write(f"{',' if index else ''}\n{jsontext.dumps(dialog.id)}: {jsontext.dumps(record)}")
        lost[_ALTERED] += not _reads_back(dialog, record)
        lost["N-best lists"] += any(turn.nbest is not None for turn in dialog.turns)
        unknown = any(turn.extra.keys() - {ANNOTATIONS} for turn in dialog.turns)
        lost["extra keys from the imported files"] += bool(
            dialog.extra or unknown or meta.keys() & {"log", native.RESERVED}
        )
    output.write("\n}\n")
    return +lost


def _reads_back(dialog: Dialog, record: dict[str, Any]) -> bool:
    try:
        return _labels(dialog) == _labels(_dialog(dialog.id, record, {}))
    except BadInput:
        return False


def _labels(dialog: Dialog) -> list[Any]:
    return [(turn.state, None if turn.acts is None else Counter(turn.acts)) for turn in dialog.turns]


def _messages(turn: Turn) -> list[dict[str, Any]]:
    kept = turn.extra.get(ANNOTATIONS)
    kept = kept if isinstance(kept, dict) else {}
    user: dict[str, Any] = {"text": turn.user, "metadata": {}}
    system: dict[str, Any] = {"text": turn.system, "metadata": {}}
    if turn.state is not None:
        booked = kept["booked"] if isinstance(kept.get("booked"), dict) else {}
        # Empty metadata means unlabeled, so an empty state needs a domain to be empty in.
        for domain in [*(slot.domain for slot in turn.state), *booked] or ["general"]:
            system["metadata"][domain] = {"book": {"booked": booked.get(domain, [])}, "semi": {}}
        for (domain, name), value in turn.state.items():
            part = "book" if name in _BOOKING.get(domain, ()) else "semi"
            system["metadata"][domain][part][_SPELLING.get(name, name)] = value
    if turn.acts is not None:
        system["dialog_act"] = {}
        for act in turn.acts:
            label = f"{_capital(act.domain)}-{_ACT_SPELLING.get(act.act) or _capital(act.act)}"
            pair = [_capital(act.slot) or "none", act.value or ("?" if act.slot and act.act == "request" else "none")]
            system["dialog_act"].setdefault(label.lower() if act.domain == "general" else label, []).append(pair)
    for message, key, name in (
        (user, "dialog_act", "user_acts"),
        (user, "span_info", "user_spans"),
        (system, "span_info", "system_spans"),
    ):
        if name in kept:
            message[key] = kept[name]
    return [user, system | native.stamp_to_json(turn)]


def _capital(name: str) -> str:
    return name[:1].upper() + name[1:] if name.isascii() else name
