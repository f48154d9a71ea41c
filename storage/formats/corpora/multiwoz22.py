"""Reading MultiWOZ 2.2: the corpus in Schema-Guided's format, with its acts in a separate file.

Slots get the names that they have in 2.1, so `hotel-bookday` is the slot `day` of `hotel`.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from turnwise.storage.formats import spellings
from turnwise.storage.formats.corpora import Reader, conventions, multiwoz, schema_guided
from turnwise.storage.formats.corpora.conventions import Message
from turnwise.storage.formats.corpora.multiwoz import DOMAINS, acts_if_labeled, read_value
from turnwise.storage.formats.io.json_values import at, first_turn
from turnwise.storage.formats.io.sources import Source
from turnwise.storage.jsontext import as_optional_object, as_text
from turnwise.storage.records import Dialog, Slot
from turnwise.storage.schema import Ontology, Schema, SlotSpec

_BOOKING = {f"book{name}": name for name in ("day", "people", "stay", "time")}


def recognises(source: Source) -> bool:
    turn = first_turn(source)
    frames = turn.get("frames")
    if "turn_id" not in turn or turn.keys() & {"user", "system"} or not isinstance(frames, list):
        return False
    return bool(frames) and all(isinstance(frame, dict) and frame.get("service") in DOMAINS for frame in frames)


def uses(source: Source) -> bool:
    return _is_acts(source) or schema_guided.uses(source) or multiwoz.is_table(source)


def _is_acts(source: Source) -> bool:
    return multiwoz.file_stem(source) in multiwoz.MESSAGE_ACTS


def read(sources: Sequence[Source], siblings: Sequence[Source]) -> Iterator[tuple[str, Dialog]]:
    acts = multiwoz.SeparateActs(siblings, multiwoz.MESSAGE_ACTS)

    def dialog(record: Mapping[str, Any]) -> Dialog:
        entries = acts.of(as_text(record.get("dialogue_id"), '"dialogue_id"'))
        return schema_guided.read_dialog(record, lambda given, message: _message(given, message, entries))

    return conventions.read_split_folders(sources, dialog)


def _message(record: Mapping[str, Any], message: Message, entries: Mapping[str, Any]) -> Message:
    if message.state is not None:
        given = spellings.right_spellings(message.state, message.extra)
        listed = {_slot(slot): [read_value(each, "a value") for each in values] for slot, values in given.items()}
        state = {slot: values[0] for slot, values in listed.items() if values[0]}
        others = {slot: list(filter(None, values)) for slot, values in listed.items()}
        return replace(message, state=state, extra=spellings.to_extra(state, others))
    if message.from_user:
        return message
    with at("its entry in the acts file"):
        entry = as_optional_object(entries.get(as_text(record.get("turn_id"), '"turn_id"')), "the entry")
        acts = acts_if_labeled(entry.get("dialog_act"))
    return replace(message, acts=acts and tuple(replace(act, slot=_BOOKING.get(act.slot, act.slot)) for act in acts))


def _slot(slot: Slot) -> Slot:
    name = slot.name.lower().removeprefix(f"{slot.domain.lower()}-")
    return Slot(slot.domain.lower(), _BOOKING.get(name, name))


def bundled(sources: Sequence[Source], domains: Collection[str], notes: list[str]) -> Ontology:
    if not any(map(_is_acts, sources)):
        notes.append(
            "MultiWOZ 2.2 keeps its acts in dialog_acts.json, so these dialogs have none. "
            "To get them, import the folder or zip that holds it too."
        )
    schema = schema_guided.bundled(list(filter(schema_guided.uses, sources)), domains, notes).schema
    return replace(multiwoz.bundled(sources, domains, notes), schema=_renamed(schema))


def is_schema(value: Any) -> bool:
    if not schema_guided.is_schema(value):
        return False
    slots = schema_guided.read_schema(value).slots
    return bool(slots) and all(domain in DOMAINS and name.startswith(f"{domain}-") for domain, name in slots)


def read_schema(listed: Sequence[Any]) -> Schema:
    return _renamed(schema_guided.read_schema(listed))


def _renamed(schema: Schema) -> Schema:
    """The schema under 2.1's names: values and descriptions from the file, and the rest from `multiwoz.IMPLIED`."""
    slots: dict[Slot, SlotSpec] = {}
    for given, spec in schema.slots.items():
        known = multiwoz.IMPLIED.slots.get(slot := _slot(given), spec)
        is_open = spec.open if known.open is None else known.open
        slots[slot] = replace(known, values=spec.values, open=is_open, description=spec.description)
    return replace(schema, slots=slots)


READER = Reader("MultiWOZ 2.2", recognises, read, multiwoz.IMPLIED, uses, bundled, is_schema, read_schema)
