"""MultiWOZ 2.0 and 2.1: one JSON object of dialogs by id, each with a `log` of alternating messages.

The shape has no place for capitals in names, hyphens in acts or the value "none". Where it would change a label, an
export adds the exact one under the reserved key, which counts for as long as the corpus's own fields agree with it.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import IO, Any

from turnwise.storage import jsontext
from turnwise.storage.checks import check_dialog, check_length
from turnwise.storage.errors import BadInput
from turnwise.storage.formats import multiwoz_files, native, spellings
from turnwise.storage.formats.jsonstream import at, check_nesting, open_json
from turnwise.storage.formats.multiwoz_labels import DOMAINS, read_acts, read_state, write_acts, write_state
from turnwise.storage.formats.shapes import as_list, as_object, as_optional_object, as_text
from turnwise.storage.formats.sources import Source
from turnwise.storage.records import Act, Dialog, Slot, State, Turn, nest
from turnwise.storage.schema import Schema, SlotSpec

# The key of `Turn.extra` for the annotations that Turnwise has no use for: user acts, spans and bookings.
ANNOTATIONS = "multiwoz"

_ALTERED = (
    "capitals in names, hyphens in acts or values such as 'none'. "
    f"The exact labels are under the key '{native.RESERVED}', which other tools do not read"
)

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
    slots={Slot(domain, name): spec for domain in DOMAINS for name, spec in _SPECS.items()},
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
    if key == "meta" and native.RESERVED not in first:
        return False
    return "goal" in first or (isinstance(log := first["log"], list) and all(isinstance(m, dict) for m in log))


def is_companion(source: Source) -> bool:
    """Whether this is one of the files that some version of the corpus holds beside its dialogs."""
    stem = multiwoz_files.stem(source)
    return uses(source) or stem in multiwoz_files.MESSAGE_ACTS or stem.endswith("_db")


def uses(source: Source) -> bool:
    named = multiwoz_files.stem(source) in (*multiwoz_files.LISTS, *multiwoz_files.ACTS)
    return named or multiwoz_files.is_table(source)


def read(sources: Sequence[Source], siblings: Sequence[Source]) -> Iterator[tuple[str, Dialog]]:
    """The corpus's zip holds the lists of dev and test dialogs beside them and, in 2.0, the system's acts."""
    splits, acts = multiwoz_files.Splits(siblings), multiwoz_files.SeparateActs(siblings, multiwoz_files.ACTS)
    for source in sources:
        with open_json(source) as stream:
            for line, name, value in stream.members():
                place = f"{line}, dialog {name[:60]!r}"
                with at(place):
                    dialog = _dialog(name, as_object(value, "a dialog"), acts.of(name))
                yield place, replace(dialog, split=splits.of(name) or dialog.split)
            stream.finish()


def without_goal(meta: Mapping[str, Any] | None) -> Mapping[str, Any] | None:
    """A goal of this corpus spells out the dialog's states. Anything else that `meta` calls a goal stays."""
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
    # In Turnwise's own export, having no acts is a label.
    if native.RESERVED not in record and not any(turn.acts for turn in turns):
        turns = [replace(turn, acts=None, stamp=None if turn.state is None else turn.stamp) for turn in turns]
    meta = {key: item for key, item in record.items() if key not in ("log", native.RESERVED)}
    check_nesting(meta)
    dialog = Dialog(name, tuple(turns), *native.read_reserved(record), meta or None)
    check_dialog(dialog)
    return dialog


def _turn(user: Mapping[str, Any], system: Mapping[str, Any], separate_acts: Any, before: State) -> Turn:
    if "text" not in user or "text" not in system:
        raise BadInput('an entry of "log" has no "text"')
    metadata = as_optional_object(system.get("metadata"), '"metadata"')
    state, listed, booked = read_state(metadata, before)
    given = system.get("dialog_act", separate_acts)
    acts = None if given is None else read_acts(given)
    exact = as_optional_object(system.get(native.RESERVED), f'"{native.RESERVED}"')
    if "state" in exact and _state_as_read(exact_state := native.state_from_json(exact["state"])) == state:
        state = exact_state
    if "acts" in exact and acts is not None:
        exact_acts = native.acts_from_json(exact["acts"])
        acts = exact_acts if Counter(_acts_as_read(exact_acts)) == Counter(acts) else acts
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
        extra=({ANNOTATIONS: annotations} if annotations else {}) | spellings.to_extra(state, listed),
    )


def _state_as_read(state: State) -> State:
    return read_state(write_state(state, {}), {})[0]


def _acts_as_read(acts: Iterable[Act]) -> tuple[Act, ...]:
    return read_acts(write_acts(acts))


def write(dialogs: Iterable[Dialog], output: IO[str]) -> Counter[str]:
    lost: Counter[str] = Counter()
    output.write("{")
    for index, dialog in enumerate(dialogs):
        meta = dict(dialog.meta or {})
        written = [_messages(turn) for turn in dialog.turns]
        log = [message for messages, _ in written for message in messages]
        record = {"goal": {}, **meta, "log": log, native.RESERVED: native.reserved_to_json(dialog)}
        output.write(f"{',' if index else ''}\n{jsontext.dumps(dialog.id)}: {jsontext.dumps(record)}")
        lost[_ALTERED] += any(altered for _, altered in written)
        lost["N-best lists"] += any(turn.nbest is not None for turn in dialog.turns)
        unknown = any(turn.extra.keys() - {ANNOTATIONS} for turn in dialog.turns)
        lost["extra keys from the imported files"] += bool(
            dialog.extra or unknown or meta.keys() & {"log", native.RESERVED}
        )
    output.write("\n}\n")
    return +lost


def _messages(turn: Turn) -> tuple[list[dict[str, Any]], bool]:
    """The turn's two entries of the log, and whether their own fields would read back as other labels."""
    kept = turn.extra.get(ANNOTATIONS)
    kept = kept if isinstance(kept, dict) else {}
    user: dict[str, Any] = {"text": turn.user, "metadata": {}}
    system: dict[str, Any] = {"text": turn.system, "metadata": {}}
    reserved, altered = native.stamp_to_json(turn).get(native.RESERVED, {}), False
    if turn.state is not None:
        system["metadata"] = write_state(turn.state, kept["booked"] if isinstance(kept.get("booked"), dict) else {})
        if altered := read_state(system["metadata"], {})[0] != turn.state:
            reserved["state"] = nest(turn.state)
    if turn.acts is not None:
        system["dialog_act"] = write_acts(turn.acts)
        if (acts := read_acts(system["dialog_act"])) != turn.acts:
            reserved["acts"] = [native.act_to_json(act) for act in turn.acts]
            altered |= Counter(acts) != Counter(turn.acts)
    for message, key, name in (
        (user, "dialog_act", "user_acts"),
        (user, "span_info", "user_spans"),
        (system, "span_info", "system_spans"),
    ):
        if name in kept:
            message[key] = kept[name]
    return [user, system | ({native.RESERVED: reserved} if reserved else {})], altered
