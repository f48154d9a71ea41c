"""Reading and writing ConvLab-3's unified format: a JSON list of dialogs, often zipped with an ontology."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import IO, Any

from turnwise.storage import jsontext
from turnwise.storage.content import digest
from turnwise.storage.errors import BadInput
from turnwise.storage.formats import native
from turnwise.storage.formats.corpora import Reader, conventions
from turnwise.storage.formats.corpora.conventions import SPLITS, Message, each_dialog, each_message, paired
from turnwise.storage.formats.entity_tables import bundled_tables
from turnwise.storage.formats.io.json_values import at, check_nesting, first_turn, whole_value
from turnwise.storage.formats.io.sources import Source
from turnwise.storage.jsontext import as_list, as_object, as_optional_object, as_text, is_number
from turnwise.storage.layers import STATE, check_dialog
from turnwise.storage.records import Act, Dialog, nest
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

_ACT_KINDS = ("categorical", "non-categorical", "binary")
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
    messages = each_message(record, "turns", "speaker", ("user", "system"), lambda *given: _message(*given, own=own))
    turns = paired(messages, exact=own)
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
    extra = {ANNOTATIONS: {"goal": record["goal"]}} if record.get("goal") else {}
    check_nesting([meta, extra])
    dialog = Dialog(as_text(record.get(key), f'"{key}"') or digest(turns)[:16], turns, split, origin, meta, extra)
    check_dialog(dialog)
    return dialog


def _message(record: Mapping[str, Any], from_user: bool, *, own: bool) -> Message:
    if "utterance" not in record:
        raise BadInput('it has no "utterance"')
    text, given = as_text(record["utterance"], '"utterance"'), record.get("dialogue_acts")
    if from_user:
        state = None if record.get("state") is None else STATE.from_json(record["state"])
        check_nesting(given)
        return Message(True, text, state, extra={ANNOTATIONS: {"user_acts": given}} if given else {})
    acts = None if given is None else tuple(_read_acts(given))
    if acts and not own:
        acts = tuple(replace(act, act=act.act.lower()) for act in acts)
    if acts and own:
        acts = _in_order(acts, as_optional_object(record.get(native.RESERVED), f'"{native.RESERVED}"').get("order"))
    return Message(False, text, acts=acts, stamp=native.read_stamp(record))


def _in_order(acts: tuple[Act, ...], places: Any) -> tuple[Act, ...]:
    """The acts in their original order, which an export records because the format groups them by kind."""
    if not isinstance(places, list) or len(places) != len(acts) or not all(map(is_number, places)):
        return acts
    return tuple(acts[index] for index in sorted(range(len(acts)), key=places.__getitem__))


def _read_acts(given: Any) -> Iterator[Act]:
    kinds = as_object(given, '"dialogue_acts"')
    if unknown := kinds.keys() - {*_ACT_KINDS}:
        raise BadInput(f'"dialogue_acts" has {min(unknown)[:60]!r}, which is none of {", ".join(_ACT_KINDS)}')
    for kind in _ACT_KINDS:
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


def write(dialogs: Iterable[Dialog], output: IO[str]) -> Counter[str]:
    """Write the dialogs, and count those that lose something, by what they lose."""
    lost: Counter[str] = Counter()
    counts: Counter[str] = Counter()
    output.write("[")
    for dialog in dialogs:
        split = "validation" if dialog.split == "dev" else dialog.split or "train"
        output.write(f"{',' if counts else ''}\n{jsontext.dumps(_record(dialog, split, counts[split]))}")
        counts[split] += 1
        lost["N-best lists"] += any(turn.nbest is not None for turn in dialog.turns)
        extras = (dialog.extra, *(turn.extra for turn in dialog.turns))
        lost["extra keys from the imported files"] += any(extra.keys() - {ANNOTATIONS} for extra in extras)
    output.write("\n]\n")
    return +lost


def _record(dialog: Dialog, split: str, index: int) -> dict[str, Any]:
    messages: list[dict[str, Any]] = []
    domains: list[str] = []
    for turn in dialog.turns:
        user: dict[str, Any] = {"speaker": "user", "utterance": turn.user, "utt_idx": len(messages)}
        system: dict[str, Any] = {"speaker": "system", "utterance": turn.system, "utt_idx": len(messages) + 1}
        if user_acts := _kept(turn.extra).get("user_acts"):
            user["dialogue_acts"] = user_acts
        if turn.state is not None:
            user["state"] = nest(turn.state)
            domains += user["state"]
        reserved = native.stamp_to_json(turn).get(native.RESERVED, {})
        if turn.acts is not None:
            written = [_act(act, turn.system) for act in turn.acts]
            system["dialogue_acts"] = {kind: [act for its, act in written if its == kind] for kind in _ACT_KINDS}
            places = sorted(range(len(written)), key=lambda index: _ACT_KINDS.index(written[index][0]))
            if places != sorted(places):
                reserved["order"] = places
        messages += [user, system | ({native.RESERVED: reserved} if reserved else {})]
    return {
        "dataset": DATASET,
        "data_split": split,
        "dialogue_id": f"{DATASET}-{split}-{index}",
        "original_id": dialog.id,
        "domains": list(dict.fromkeys(domains)),
        **({"goal": goal} if (goal := _kept(dialog.extra).get("goal")) else {}),
        "turns": messages,
        **({} if dialog.meta is None else {"meta": dict(dialog.meta)}),
        native.RESERVED: native.reserved_to_json(dialog),
    }


def _kept(extra: Mapping[str, Any]) -> Mapping[str, Any]:
    return extra[ANNOTATIONS] if isinstance(extra.get(ANNOTATIONS), dict) else {}


def _act(act: Act, utterance: str) -> tuple[str, dict[str, Any]]:
    """An act with no value is binary; one whose value is a span of the utterance is non-categorical."""
    record = {"intent": act.act, "domain": act.domain, "slot": act.slot}
    if not act.value:
        return "binary", record
    if (start := utterance.find(act.value)) < 0:
        return "categorical", {**record, "value": act.value}
    return "non-categorical", {**record, "value": act.value, "start": start, "end": start + len(act.value)}


READER = Reader(
    "ConvLab's unified format", recognises, read, IMPLIED, uses, bundled, is_schema, read_schema, (ANNOTATIONS,)
)
