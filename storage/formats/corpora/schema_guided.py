"""Reading the Schema-Guided Dialogue format: lists of dialogs whose messages have a frame for each active service."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

from turnwise.storage import limits
from turnwise.storage.content import digest
from turnwise.storage.errors import BadInput
from turnwise.storage.formats import spellings
from turnwise.storage.formats.corpora import Reader, conventions
from turnwise.storage.formats.corpora.conventions import Message, each_message, paired
from turnwise.storage.formats.io.json_values import at, check_nesting, first_turn, whole_value
from turnwise.storage.formats.io.sources import Source
from turnwise.storage.jsontext import as_list, as_object, as_optional_list, as_optional_object, as_text
from turnwise.storage.layers import check_dialog
from turnwise.storage.records import Act, Dialog, Slot, State, check_name
from turnwise.storage.schema import Ontology, Schema, SlotSpec

IMPLIED = Schema(
    roles={
        "inform": "inform",
        "request": "request",
        "confirm": "confirm",
        "offer": "offer",
        "notify_failure": "cannot_help",
    }
)


def recognises(source: Source) -> bool:
    keys = first_turn(source).keys()
    return "frames" in keys and not keys & {"user", "system"}


def read(sources: Sequence[Source], siblings: Sequence[Source]) -> Iterator[tuple[str, Dialog]]:
    return conventions.read_split_folders(sources, read_dialog)


def services(dialog: Dialog) -> list[str]:
    """The domains that the dialog says it is in."""
    listed = (dialog.meta or {}).get("services")
    return [name for name in listed if isinstance(name, str)] if isinstance(listed, list) else []


def read_dialog(
    record: Mapping[str, Any], adapt: Callable[[Mapping[str, Any], Message], Message] = lambda _, message: message
) -> Dialog:
    """One dialog. For a variant of the format, `adapt` takes each message's record and `Message`, and changes it."""
    state: State | None = None
    listed: dict[Slot, list[str]] = {}
    carried = 0

    def message(given: Mapping[str, Any], from_user: bool) -> Message:
        nonlocal state, carried
        if "utterance" not in given:
            raise BadInput('it has no "utterance"')
        text = as_text(given["utterance"], '"utterance"')
        frames = [as_object(frame, "a frame") for frame in as_optional_list(given.get("frames"), '"frames"')]
        if not from_user:
            return adapt(given, Message(False, text, acts=tuple(act for frame in frames for act in _acts(frame))))
        if stated := [frame for frame in frames if frame.get("state") is not None]:
            latest = {_service(frame): _spellings(frame) for frame in stated}
            state = _updated(state or {}, latest)
            for each in latest.values():
                listed.update(each)
        # Every later turn repeats what one frame said, so a short file could stand for a huge dialog.
        carried += sum(
            len(slot.domain) + len(slot.name) + sum(len(each) + 8 for each in listed[slot]) for slot in state or ()
        )
        if carried > limits.DIALOG_CHARACTERS:
            raise BadInput(f"the states so far are longer than the limit of {limits.DIALOG_CHARACTERS:,} characters")
        active = [frame["state"]["active_intent"] for frame in stated if "active_intent" in frame["state"]]
        intents = conventions.active_intents(active) if active else None
        return adapt(given, Message(True, text, state, extra=spellings.to_extra(state or {}, listed), intents=intents))

    turns = paired(each_message(record, "turns", "speaker", ("USER", "SYSTEM"), message))
    meta = {key: item for key, item in record.items() if key not in ("dialogue_id", "turns")}
    check_nesting(meta)
    name = as_text(record.get("dialogue_id"), '"dialogue_id"') or digest(turns)[:16]
    dialog = Dialog(name, turns, meta=meta or None)
    check_dialog(dialog)
    return dialog


def _service(frame: Mapping[str, Any]) -> str:
    if not (service := as_text(frame.get("service"), '"service"')).strip():
        raise BadInput('a frame has no "service"')
    return service


def _updated(state: State, latest: Mapping[str, Mapping[Slot, Sequence[str]]]) -> State:
    """The state after some frames. Each replaces its own service's slots, and a value keeps its first spelling."""
    values = spellings.choose({slot: listed for each in latest.values() for slot, listed in each.items()}, state)
    return {slot: value for slot, value in state.items() if slot.domain not in latest or slot in values} | values


def _spellings(frame: Mapping[str, Any]) -> dict[Slot, list[str]]:
    """Each slot's value in all the spellings that the frame lists."""
    service = _service(frame)
    listed = as_optional_object(as_object(frame["state"], '"state"').get("slot_values"), '"slot_values"')
    values = {}
    for name, given in listed.items():
        what = f"the values of {service[:60]}.{name[:60]}"
        if texts := [text for item in as_list(given, what) if (text := as_text(item, f"each of {what}")).strip()]:
            values[Slot(service, name)] = texts
    return values


def _acts(frame: Mapping[str, Any]) -> Iterator[Act]:
    """One act for each value. A slot of "intent" or "count" stays, though no state has it."""
    for item in as_optional_list(frame.get("actions"), '"actions"'):
        action = as_object(item, "an action")
        name, slot = as_text(action.get("act"), "an act's name").lower(), as_text(action.get("slot"), "an act's slot")
        for value in as_optional_list(action.get("values"), "an act's values") or [""]:
            yield Act(_service(frame), name, slot, as_text(value, "an act's value"))


def uses(source: Source) -> bool:
    return source.filename == "schema.json"


def bundled(sources: Sequence[Source], domains: Collection[str], notes: list[str]) -> Ontology:
    """The corpus's schema, cut down to the services that the dialogs use."""
    slots: dict[Slot, SlotSpec] = {}
    intents: dict[str, str] = {}
    for source in sources:
        value = whole_value(source)
        with at(source.name):
            schema = read_schema(as_list(value, "a Schema-Guided schema"), domains)
        slots |= schema.slots
        intents |= schema.intents
    return Ontology(Schema(slots, intents=intents))


def is_schema(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(item, dict) and "service_name" in item for item in value)


def read_schema(listed: Sequence[Any], only: Collection[str] = ()) -> Schema:
    """The slots and intents of every service, or `only` of some."""
    slots: dict[Slot, SlotSpec] = {}
    intents: dict[str, str] = {}
    for number, item in enumerate(listed, 1):
        with at(f"service {number}"):
            service = as_object(item, "a service")
            name = as_text(service.get("service_name"), '"service_name"')
        if name in only or not only:
            with at(f"service {name[:60] or number!r}"):
                slots |= _service_slots(name, service)
                for intent in as_optional_list(service.get("intents"), '"intents"'):
                    if title := as_text(intent.get("name"), "an intent's name"):
                        check_name(title, "an intent's name")
                        intents[title] = as_text(intent.get("description"), '"description"')
    return Schema(slots, intents=intents)


def _service_slots(domain: str, service: Mapping[str, Any]) -> dict[Slot, SlotSpec]:
    """The slots that some intent takes, or all if none says. The others are results, which no state holds."""
    taken: set[str] = set()
    for item in as_optional_list(service.get("intents"), '"intents"'):
        intent = as_object(item, "an intent")
        for key in ("required_slots", "optional_slots"):
            names = list(intent[key]) if isinstance(intent.get(key), dict) else intent.get(key)
            taken.update(as_text(name, f'each of "{key}"') for name in as_optional_list(names, f'"{key}"'))
    slots = {}
    for item in as_optional_list(service.get("slots"), '"slots"'):
        name = as_text(as_object(item, "a slot").get("name"), "a slot's name")
        with at(f"slot {name[:60]!r}"):
            slot, spec = conventions.checked_slot(domain, name), conventions.slot_spec(name, item)
        if name in taken or not taken:
            slots[slot] = spec
    return slots


READER = Reader("Schema-Guided", recognises, read, IMPLIED, uses, bundled, is_schema, read_schema)
