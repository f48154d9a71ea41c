"""Reading and writing MultiWOZ 2.0 and 2.1: one JSON object of dialogs by id, each with a `log` of messages.

The format cannot hold capitals in names, hyphens in acts or the value "none". Where it would change a label, an export
adds the exact one under the reserved key. An import uses that as long as the format's own fields still agree with it.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import IO, Any

from turnwise.storage import jsontext, limits
from turnwise.storage.errors import BadInput
from turnwise.storage.formats import native, spellings
from turnwise.storage.formats.corpora import Reader, conventions
from turnwise.storage.formats.entity_tables import bundled_tables
from turnwise.storage.formats.io.json_values import at, check_nesting, open_json
from turnwise.storage.formats.io.sources import Source
from turnwise.storage.jsontext import as_list, as_object, as_optional_object, as_text
from turnwise.storage.layers import ACTS, INTENTS, STATE, check_dialog
from turnwise.storage.records import DONTCARE, Act, Dialog, Slot, Split, State, Turn, check_length, nest
from turnwise.storage.schema import Ontology, Schema, SlotSpec

DOMAINS = ("attraction", "bus", "hospital", "hotel", "police", "restaurant", "taxi", "train")

_NO_VALUE = {"", "none", "not mentioned"}
_DONTCARE = {"dontcare", "dont care", "don't care", "do n't care", "do nt care"}
_BOOKING = {"hotel": {"day", "people", "stay"}, "restaurant": {"day", "people", "time"}}
_BOOKING |= {"train": {"people", "ticket"}, "bus": {"people"}}
# The corpus's preprocessing wants all of these on every turn, and makes a vector of them in this order.
_STANDARD = {
    "taxi": ("leaveat", "destination", "departure", "arriveby"),
    "police": (),
    "restaurant": ("people", "day", "time", "food", "pricerange", "name", "area"),
    "hospital": ("department",),
    "hotel": ("people", "day", "stay", "name", "area", "parking", "pricerange", "stars", "internet", "type"),
    "attraction": ("type", "name", "area"),
    "train": ("people", "leaveat", "destination", "day", "arriveby", "departure"),
}
_STANDARD_SLOTS = [Slot(domain, name) for domain, names in _STANDARD.items() for name in names]
_SPELLING = {"leaveat": "leaveAt", "arriveby": "arriveBy"}
_ACT_SPELLING = {"nooffer": "NoOffer", "nobook": "NoBook", "offerbook": "OfferBook", "offerbooked": "OfferBooked"}

# The files beside the dialogs, by their stems.
LISTS: dict[str, Split] = {"vallistfile": "dev", "testlistfile": "test"}
TURN_ACTS = ("dialogue_acts", "system_acts")  # of 2.0 and 2.1, by the number of the turn
MESSAGE_ACTS = ("dialog_acts",)  # of 2.2, by the number of the message

_BYTES_AN_ENTRY = 200

# The key of `Turn.extra` for the annotations that Turnwise has no use for: user acts, spans and bookings.
ANNOTATIONS = "multiwoz"

_ALTERED = (
    "capitals in names, hyphens in acts or values such as 'none'. "
    f"The exact labels are under the key '{native.RESERVED}', which other tools do not read"
)

_TIME = SlotSpec(kind="time", open=True, spelling="HH:MM")
# The aliases are the names that the corpus's acts use for these slots.
_SPECS = {
    "leaveat": replace(_TIME, aliases=("leave",), column="leaveAt", match="at_least"),
    "arriveby": replace(_TIME, aliases=("arrive",), column="arriveBy", match="at_most"),
    "time": _TIME,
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
    slots={Slot(domain, name): spec for domain in DOMAINS for name, spec in _SPECS.items()},
    roles={"request": "request", "nooffer": "cannot_help", "nobook": "cannot_help"},
)


def read_value(value: Any, what: str) -> str:
    """A value as Turnwise spells it: empty for "none" and its like, and one spelling of dontcare."""
    text = as_text(value, what)
    plain = text.strip().lower()
    return "" if plain in _NO_VALUE else DONTCARE if plain in _DONTCARE else text


def read_state(metadata: Mapping[str, Any], before: State) -> tuple[State, dict[Slot, list[str]], dict[str, Any]]:
    """The state, each value's spellings, and the bookings by domain."""
    listed, booked = _read_values(metadata)
    return spellings.choose(listed, before), listed, booked


def _read_values(metadata: Mapping[str, Any]) -> tuple[dict[Slot, list[str]], dict[str, Any]]:
    """Each slot's spellings, and the bookings. Files converted from 2.2 list several spellings of a value."""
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


def acts_if_labeled(given: Any) -> tuple[Act, ...] | None:
    """A message's acts, or None where nobody labeled them. The corpus then writes "No Annotation"."""
    return None if given is None or isinstance(given, str) else read_acts(given)


def read_acts(given: Any) -> tuple[Act, ...]:
    acts = []
    for label, pairs in as_object(given, '"dialog_act"').items():
        domain, _, name = label.lower().rpartition("-")
        for pair in as_list(pairs, f"the act {label[:60]!r}") or [["none", "none"]]:
            if not isinstance(pair, list) or len(pair) != 2:
                raise BadInput(f"the act {label[:60]!r} must list pairs of a slot and a value")
            slot, value = read_value(pair[0], "an act's slot").lower(), read_value(pair[1], "an act's value")
            acts.append(Act(domain, name, slot, "" if value == "?" else value))
    return tuple(acts)


def write_state(state: State, booked: Mapping[str, Any], slots: Sequence[Slot] = ()) -> dict[str, Any]:
    """The corpus's `metadata`, which lists the unused `slots` too."""
    active = {slot.domain for slot in state}
    domains = [*_STANDARD, *(slot.domain for slot in (*slots, *state)), *booked]
    metadata = {domain: {"book": {"booked": booked.get(domain, [])}, "semi": {}} for domain in dict.fromkeys(domains)}
    for (domain, name), value in (*((slot, "") for slot in slots), *state.items()):
        part = "book" if name in _BOOKING.get(domain, ()) else "semi"
        unset = "not mentioned" if part == "semi" and domain in active else ""
        metadata[domain][part][_SPELLING.get(name, name)] = value or unset
    return metadata


def _filled(metadata: Mapping[str, Any]) -> dict[tuple[str, str, str], Any]:
    """The entries of `metadata` that hold a slot's value, exactly as written."""
    return {
        (domain, part, name): value
        for domain, parts in metadata.items()
        for part in ("semi", "book")
        for name, value in (parts.get(part) or {}).items()
        if value not in ("", "not mentioned") and (part, name) != ("book", "booked")
    }


def write_acts(acts: Iterable[Act]) -> dict[str, list[list[str]]]:
    written: dict[str, list[list[str]]] = {}
    for act in acts:
        label = f"{_capital(act.domain)}-{_ACT_SPELLING.get(act.act) or _capital(act.act)}"
        pair = [_capital(act.slot) or "none", act.value or ("?" if act.slot and act.act == "request" else "none")]
        written.setdefault(label.lower() if act.domain == "general" else label, []).append(pair)
    return written


def _capital(name: str) -> str:
    return name[:1].upper() + name[1:] if name.isascii() else name


def file_stem(source: Source) -> str:
    return source.filename.lower().partition(".")[0]


def is_table(source: Source) -> bool:
    return source.filename.lower().endswith("_db.json")


def bundled(sources: Sequence[Source], domains: Collection[str], notes: list[str]) -> Ontology:
    tables = {file_stem(source).removesuffix("_db"): source for source in sources if is_table(source)}
    return Ontology(tables=bundled_tables(tables, notes))


class _SplitLists:
    """The corpus's lists of dev and test dialogs. If there are lists, a dialog in neither is for training."""

    def __init__(self, siblings: Iterable[Source]) -> None:
        self._listed: dict[str, Split] = {}
        for stem, source in {file_stem(source): source for source in siblings if file_stem(source) in LISTS}.items():
            names = source.read_whole().split(maxsplit=limits.JSON_ITEMS)
            if len(names) > limits.JSON_ITEMS:
                raise BadInput(f"{source.name} lists more dialogs than the limit of {limits.JSON_ITEMS:,}.")
            # Some copies have made real JSON of these lists.
            self._listed |= {_bare_id(name.strip('[]",')): LISTS[stem] for name in names}

    def of(self, dialog_id: str) -> Split | None:
        return self._listed.get(_bare_id(dialog_id), "train") if self._listed else None


class SeparateActs:
    """The entries of an acts file by dialog. They are kept as JSON text, which takes a tenth of the memory."""

    def __init__(self, siblings: Iterable[Source], stems: Collection[str]) -> None:
        self._entries: dict[str, bytes] = {}
        held = 0
        for source in (source for source in siblings if file_stem(source) in stems):
            with open_json(source) as stream:
                for line, name, value in stream.members():
                    with at(f"{line}, dialog {name[:60]!r}"):
                        check_nesting(as_optional_object(value, "its entry"))
                    self._entries[_bare_id(name)] = text = jsontext.dumps(value or {}).encode()
                    held += len(text) + len(name) + _BYTES_AN_ENTRY
                    if held > limits.ACTS_FILE_BYTES:
                        raise BadInput(
                            f"{line}: the acts pass the limit of {limits.ACTS_FILE_BYTES // limits.MEGABYTE} MB. "
                            "Import the corpus in parts."
                        )
                stream.finish()

    def of(self, dialog_id: str) -> dict[str, Any]:
        entry: dict[str, Any] = jsontext.loads(self._entries.get(_bare_id(dialog_id), b"{}").decode())
        return entry


def _bare_id(name: str) -> str:
    return name.removesuffix(".json")


def recognises(source: Source) -> bool:
    with open_json(source) as stream:
        if stream.peek() != "{":
            return False
        _, key, first = next(stream.members(), ("", "", None))
        if not (isinstance(first, dict) and "log" in first):
            return False
    # A native dialog may begin with an object that has a "log" too.
    if key == "meta" and native.RESERVED not in first:
        return False
    return "goal" in first or (isinstance(log := first["log"], list) and all(isinstance(m, dict) for m in log))


def is_companion(source: Source) -> bool:
    """Whether this is one of the files that some version of the corpus holds beside its dialogs."""
    stem = file_stem(source)
    return uses(source) or stem in MESSAGE_ACTS or stem.endswith("_db")


def uses(source: Source) -> bool:
    return file_stem(source) in (*LISTS, *TURN_ACTS) or is_table(source)


def read(sources: Sequence[Source], siblings: Sequence[Source]) -> Iterator[tuple[str, Dialog]]:
    """The dialogs, with their splits and, in 2.0, their acts from the files beside them."""
    splits, acts = _SplitLists(siblings), SeparateActs(siblings, TURN_ACTS)
    for source in sources:
        with open_json(source) as stream:
            for line, name, value in stream.members():
                place = f"{line}, dialog {name[:60]!r}"
                with at(place):
                    dialog = _dialog(name, as_object(value, "a dialog"), acts.of(name))
                yield place, replace(dialog, split=splits.of(name) or dialog.split)
            stream.finish()


def without_goal(meta: Mapping[str, Any] | None) -> Mapping[str, Any] | None:
    """`meta` without a MultiWOZ goal, which would give the states away. Any other kind of "goal" stays."""
    if meta and isinstance(goal := meta.get("goal"), dict) and "message" in goal:
        return {**meta, "goal": {}}
    return meta


def _dialog(name: str, record: Mapping[str, Any], separate_acts: Mapping[str, Any]) -> Dialog:
    log = as_list(record.get("log"), '"log"')
    check_length((len(log) + 1) // 2)
    turns: list[Turn] = []
    for number, start in enumerate(range(0, len(log), 2), 1):
        with at(f"turn {number}"):
            user, *answer = (as_object(message, 'an entry of "log"') for message in log[start : start + 2])
            before = (turns[-1].state if turns else None) or {}
            turns.append(_turn(user, answer[0] if answer else {"text": ""}, separate_acts.get(str(number)), before))
    # A dialog with no acts at all is unlabeled for acts, unless Turnwise exported it.
    if native.RESERVED not in record and not any(turn.acts for turn in turns):
        turns = [replace(turn, acts=None, stamp=None if turn.state is None else turn.stamp) for turn in turns]
    meta = {key: item for key, item in record.items() if key not in ("log", native.RESERVED)}
    added = as_optional_object(record.get(native.RESERVED), f'"{native.RESERVED}"').get("empty_goals")
    if isinstance(added, list) and isinstance(goal := meta.get("goal"), dict):
        meta["goal"] = {domain: wanted for domain, wanted in goal.items() if wanted or domain not in added}
    check_nesting(meta)
    dialog = Dialog(name, tuple(turns), *native.read_reserved(record), meta or None)
    dialog = conventions.with_reserved_labels(dialog, record)
    check_dialog(dialog)
    return dialog


def _turn(user: Mapping[str, Any], system: Mapping[str, Any], separate_acts: Any, before: State) -> Turn:
    if "text" not in user or "text" not in system:
        raise BadInput('an entry of "log" has no "text"')
    metadata = as_optional_object(system.get("metadata"), '"metadata"')
    state, listed, booked = read_state(metadata, before)
    acts = acts_if_labeled(system.get("dialog_act", separate_acts))
    exact = as_optional_object(system.get(native.RESERVED), f'"{native.RESERVED}"')
    if "state" in exact and _filled(write_state(wanted := STATE.from_json(exact["state"]), {})) == _filled(metadata):
        state = wanted
    if "acts" in exact and acts is not None:
        exact_acts = ACTS.from_json(exact["acts"])
        acts = exact_acts if Counter(read_acts(write_acts(exact_acts))) == Counter(acts) else acts
    annotations = {
        "user_acts": user.get("dialog_act"),
        "user_spans": user.get("span_info"),
        "system_spans": system.get("span_info"),
        "booked": booked,
    }
    annotations = {key: item for key, item in annotations.items() if item}
    check_nesting(annotations)
    intents = INTENTS.from_json(exact["intents"]) if "intents" in exact else None
    return Turn(
        as_text(user["text"], '"text"'),
        as_text(system["text"], '"text"'),
        state if metadata else None,
        acts,
        intents=intents,
        stamp=native.read_stamp(system) if metadata or acts is not None or intents is not None else None,
        extra=({ANNOTATIONS: annotations} if annotations else {}) | spellings.to_extra(state, listed),
    )


def write(dialogs: Iterable[Dialog], output: IO[str], schema: Schema) -> Counter[str]:
    """Write the dialogs, and count those that lose something, by what they lose."""
    lost: Counter[str] = Counter()
    slots = list(dict.fromkeys([*_STANDARD_SLOTS, *sorted(schema.slots)]))
    output.write("{")
    for index, dialog in enumerate(dialogs):
        meta, reserved = {"goal": {}, **(dialog.meta or {})}, conventions.reserved_with_labels(dialog)
        if isinstance(meta["goal"], dict) and (added := [domain for domain in _STANDARD if domain not in meta["goal"]]):
            meta["goal"], reserved["empty_goals"] = meta["goal"] | {domain: {} for domain in added}, added
        written = [_messages(turn, slots) for turn in dialog.turns]
        log = [message for messages, _ in written for message in messages]
        record = {**meta, "log": log, native.RESERVED: reserved}
        output.write(f"{',' if index else ''}\n{jsontext.dumps(dialog.id)}: {jsontext.dumps(record)}")
        lost[_ALTERED] += any(altered for _, altered in written)
        lost["N-best lists"] += any(turn.nbest is not None for turn in dialog.turns)
        unknown = any(turn.extra.keys() - {ANNOTATIONS} for turn in dialog.turns)
        lost["extra keys from the imported files"] += bool(
            dialog.extra or unknown or meta.keys() & {"log", native.RESERVED}
        )
    output.write("\n}\n")
    return +lost


def _messages(turn: Turn, slots: Sequence[Slot]) -> tuple[list[dict[str, Any]], bool]:
    """The turn's two entries of the log, and whether their own fields would read back as other labels."""
    kept = turn.extra.get(ANNOTATIONS)
    kept = kept if isinstance(kept, dict) else {}
    user: dict[str, Any] = {"text": turn.user, "metadata": {}}
    system: dict[str, Any] = {"text": turn.system, "metadata": {}}
    reserved, altered = native.stamp_to_json(turn).get(native.RESERVED, {}), False
    if turn.intents is not None:
        reserved["intents"] = INTENTS.to_json(turn.intents)
    if turn.state is not None:
        booked = kept["booked"] if isinstance(kept.get("booked"), dict) else {}
        system["metadata"] = write_state(turn.state, booked, slots)
        if altered := read_state(system["metadata"], {})[0] != turn.state:
            reserved["state"] = nest(turn.state)
    if turn.acts is not None:
        system["dialog_act"] = write_acts(turn.acts)
        if (acts := read_acts(system["dialog_act"])) != turn.acts:
            reserved["acts"] = ACTS.to_json(turn.acts)
            altered |= Counter(acts) != Counter(turn.acts)
    for message, key, name in (
        (user, "dialog_act", "user_acts"),
        (user, "span_info", "user_spans"),
        (system, "span_info", "system_spans"),
    ):
        if name in kept:
            message[key] = kept[name]
    return [user, system | ({native.RESERVED: reserved} if reserved else {})], altered


READER = Reader("MultiWOZ 2.0 or 2.1", recognises, read, IMPLIED, uses, bundled, annotation_keys=(ANNOTATIONS,))
