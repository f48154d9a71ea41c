"""Reading ConvLab-3's unified format: a JSON list of dialogs, often zipped with an ontology."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from turnwise.storage.content import digest
from turnwise.storage.errors import BadInput
from turnwise.storage.formats import native, spellings
from turnwise.storage.formats.corpora import Reader, conventions
from turnwise.storage.formats.corpora.conventions import SPLITS, Message, each_dialog, each_message, paired
from turnwise.storage.formats.entity_tables import bundled_tables
from turnwise.storage.formats.io.json_values import at, check_nesting, first_turn, whole_value
from turnwise.storage.formats.io.sources import Source
from turnwise.storage.jsontext import as_list, as_object, as_optional_object, as_text, is_number
from turnwise.storage.layers import INTENTS, STATE, check_dialog
from turnwise.storage.records import Act, Dialog, State
from turnwise.storage.schema import Entity, Ontology, Schema

DATASET = "turnwise"
# The key of `extra` for the annotations that Turnwise has no use for: a dialog's goal, and a turn's user acts.
ANNOTATIONS = "convlab"

IMPLIED = Schema(
    roles={
        "inform": "inform",
        "request": "request",
        "confirm": "confirm",
        "select": "select",
        "offer": "offer",
        "recommend": "offer",
        "nooffer": "cannot_help",
        "nobook": "cannot_help",
        "notify_failure": "cannot_help",
    }
)

ACT_KINDS = ("categorical", "non-categorical", "binary")
NO_GOAL = {"description": "", "inform": {}, "request": {}}
_DIALOG_KEYS = {"dialogue_id", "data_split", "turns", "goal", "domains", native.RESERVED}
_TABLE = re.compile(r"(.+?)[_-]?db\.json", re.IGNORECASE)


def recognises(source: Source) -> bool:
    turn = first_turn(source)
    if not turn.keys() >= {"speaker", "utterance"} or turn.keys() & {"frames", "user", "system"}:
        return False
    # A raw chat may use the same two keys, but then it has neither ConvLab's speakers nor its labels.
    is_usual_speaker = str(turn["speaker"]).strip().lower() in ("user", "system")
    return is_usual_speaker or bool(turn.keys() & {"utt_idx", "dialogue_acts", "state"})


def read(sources: Sequence[Source], siblings: Sequence[Source]) -> Iterator[tuple[str, Dialog]]:
    return each_dialog(sources, _dialog)


def _dialog(record: Mapping[str, Any]) -> Dialog:
    """One dialog. In Turnwise's own export, an empty list of acts is a label, and capitals are kept."""
    own = record.get("dataset") == DATASET
    before: State = {}

    def message(given: Mapping[str, Any], from_user: bool) -> Message:
        nonlocal before
        if "utterance" not in given:
            raise BadInput('it has no "utterance"')
        if not from_user:
            return _answer(given, own=own)
        said = _user_message(given, before, own=own)
        before = said.state or {}
        return said

    turns = paired(each_message(record, "turns", "speaker", ("user", "system"), message), exact=own)
    split, origin = native.read_reserved(record)
    if named := as_text(record.get("data_split"), '"data_split"').strip().lower():
        if named not in SPLITS:
            raise BadInput(f'"data_split" must be "train", "validation" or "test", not {named[:60]!r}')
        split = SPLITS[named]
    key = "original_id" if own else "dialogue_id"
    if own:
        meta = None if record.get("meta") is None else as_object(record["meta"], '"meta"')
    else:
        meta = {name: item for name, item in record.items() if name not in _DIALOG_KEYS} or None
    extra = {ANNOTATIONS: {"goal": record["goal"]}} if record.get("goal") and record["goal"] != NO_GOAL else {}
    check_nesting([meta, extra])
    dialog = Dialog(as_text(record.get(key), f'"{key}"') or digest(turns)[:16], turns, split, origin, meta, extra)
    dialog = conventions.with_reserved_labels(dialog, record)
    check_dialog(dialog)
    return dialog


def _user_message(record: Mapping[str, Any], before: State, *, own: bool) -> Message:
    """The format joins a value's spellings with "|". Turnwise's own export says where it has done so."""
    reserved = as_optional_object(record.get(native.RESERVED), f'"{native.RESERVED}"')
    acts, active = record.get("dialogue_acts"), record.get("active_intent")
    check_nesting(acts)
    has_acts = acts and not (own and reserved.get("no_user_acts"))
    extra = {ANNOTATIONS: {"user_acts": acts}} if has_acts else {}
    state = None if record.get("state") is None else STATE.from_json(record["state"])
    if reserved.get("unlabeled") and not state:
        state = None
    if state and (not own or reserved.get("spellings")):
        listed = {slot: _spellings(value) for slot, value in state.items()}
        state = spellings.choose(listed, {} if own else before)
        extra |= spellings.to_extra(state, listed)
    intents = conventions.active_intents(active.values()) if isinstance(active, dict) else None
    if "intents" in reserved:
        intents = INTENTS.from_json(reserved["intents"])
    return Message(True, as_text(record["utterance"], '"utterance"'), state, extra=extra, intents=intents)


def _answer(record: Mapping[str, Any], *, own: bool) -> Message:
    reserved = as_optional_object(record.get(native.RESERVED), f'"{native.RESERVED}"')
    text, given = as_text(record["utterance"], '"utterance"'), record.get("dialogue_acts")
    acts = None if given is None else tuple(read_acts(given))
    if acts and own:
        acts = _in_order(acts, reserved.get("order"))
    elif acts:
        acts = tuple(replace(act, act=act.act.lower(), value=_spelling_in(text, act.value)) for act in acts)
    elif reserved.get("unlabeled"):
        acts = None
    return Message(False, text, acts=acts, stamp=native.read_stamp(record))


def _spellings(value: str) -> list[str]:
    return list(filter(str.strip, value.split("|"))) or [value]


def _spelling_in(text: str, value: str) -> str:
    """Of a value's spellings, the one that the text has, or else the first."""
    listed = _spellings(value)
    return next((each for each in (value, *listed) if each in text), listed[0])


def _in_order(acts: tuple[Act, ...], places: Any) -> tuple[Act, ...]:
    """The acts in their original order, which an export records because the format groups them by kind."""
    if not isinstance(places, list) or len(places) != len(acts) or not all(map(is_number, places)):
        return acts
    return tuple(acts[index] for index in sorted(range(len(acts)), key=places.__getitem__))


def read_acts(given: Any) -> Iterator[Act]:
    kinds = as_object(given, '"dialogue_acts"')
    if unknown := kinds.keys() - {*ACT_KINDS}:
        raise BadInput(f'"dialogue_acts" has {min(unknown)[:60]!r}, which is none of {", ".join(ACT_KINDS)}')
    for kind in ACT_KINDS:
        for item in [] if kinds.get(kind) is None else as_list(kinds[kind], f'"{kind}"'):
            act = as_object(item, "an act")
            yield Act(*(as_text(act.get(key), f"an act's {key}") for key in ("domain", "intent", "slot", "value")))


def uses(source: Source) -> bool:
    return source.filename == "ontology.json" or bool(_TABLE.fullmatch(source.filename))


def bundled(sources: Sequence[Source], domains: Collection[str], notes: list[str]) -> Ontology:
    """The schema in ontology.json and the entity tables beside it."""
    schema = Schema()
    for source in sources:
        if source.filename == "ontology.json":
            value = whole_value(source)
            with at(source.name):
                schema = read_schema(as_object(value, "an ontology"))
    known = {slot.domain.casefold(): slot.domain for slot in schema.slots}
    files = [(match[1], source) for source in sources if (match := _TABLE.fullmatch(source.filename))]
    # A corpus of one domain names its table after itself.
    only = next(iter(known.values())) if len(known) == len(files) == 1 else None
    tables = bundled_tables({only or known.get(stem.casefold(), stem): source for stem, source in files}, notes)
    columns = {domain: _columns(table) for domain, table in tables.items()}
    # A slot such as "price range" has the column "pricerange".
    slots = {
        slot: replace(spec, column=columns.get(slot.domain, {}).get(slot.name.casefold().replace(" ", ""), ""))
        for slot, spec in schema.slots.items()
        if " " in slot.name
    }
    return Ontology(replace(schema, slots={**schema.slots, **slots}), tables)


def _columns(table: Sequence[Entity]) -> dict[str, str]:
    return {column.casefold(): column for entity in reversed(table) for column in entity}


def is_schema(value: Any) -> bool:
    if not isinstance(value, dict) or value.keys() & {"format", "acts", "relations"}:
        return False
    return "domains" in value and ("dialogue_acts" in value or value.keys() >= {"intents", "state"})


def read_schema(record: Mapping[str, Any]) -> Schema:
    """The slots that the ontology's "state" lists, or all if it lists none. The others only occur in acts."""
    tracked = as_optional_object(record.get("state"), '"state"')
    slots = {}
    for domain, body in as_object(record.get("domains"), '"domains"').items():
        with at(f"domain {domain[:60]!r}"):
            described = as_optional_object(as_object(body, "a domain").get("slots"), '"slots"')
            for name in as_optional_object(tracked.get(domain), 'its "state"') if tracked else described:
                with at(f"slot {name[:60]!r}"):
                    slot = conventions.checked_slot(domain, name)
                    slots[slot] = conventions.slot_spec(name, as_optional_object(described.get(name), "a slot"))
    intents = map(str.lower, as_optional_object(record.get("intents"), '"intents"'))
    return Schema(slots, {intent: IMPLIED.roles[intent] for intent in intents if intent in IMPLIED.roles})


READER = Reader(
    "ConvLab's unified format", recognises, read, IMPLIED, uses, bundled, is_schema, read_schema, (ANNOTATIONS,)
)
