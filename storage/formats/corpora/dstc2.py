"""Reading DSTC2: a folder for each call, with the system's `log.json` and the user's goals in `label.json`.

A logged turn is a prompt and then the user's words, so each prompt becomes the answer of the turn before. Only what the
system had during the call is read from the log, and only the goals from the labels.
"""

import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from turnwise.storage.content import digest
from turnwise.storage.errors import BadInput
from turnwise.storage.formats import native
from turnwise.storage.formats.corpora import Reader, conventions
from turnwise.storage.formats.io.json_values import at, check_items, check_nesting, first_turn, whole_value
from turnwise.storage.formats.io.sources import Source
from turnwise.storage.jsontext import as_list, as_object, as_optional_object, as_text, is_number, wrong
from turnwise.storage.layers import STATE, check_dialog
from turnwise.storage.records import Act, Dialog, Slot, SluHypothesis, Split, State, Turn, check_length
from turnwise.storage.schema import Ontology, Schema, SlotSpec

DOMAIN = "restaurant"
LOG, LABEL = "log.json", "label.json"

ROLES = {
    "inform": "inform",
    "affirm": "affirm",
    "negate": "negate",
    "deny": "deny",
    "restart": "restart",
    "reqalts": "alternatives",
    "request": "request",
    "expl-conf": "confirm",
    "impl-conf": "implicit_confirm",
    "select": "select",
    "offer": "offer",
    "canthelp": "cannot_help",
}

_GOAL_SLOTS = ("area", "food", "name", "pricerange")
_ALIASES = {"pricerange": ("price range",)}
_LISTS: dict[str, Split] = {"dstc2_train.flist": "train", "dstc2_dev.flist": "dev", "dstc2_test.flist": "test"}
_ONTOLOGY = "ontology_dstc2.json"
_META = ("caller-id", "session-date", "session-time")
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
# The last score of a list is 1 minus the others, which rounding can make slightly negative.
_ROUNDING = 1e-6


def is_log(source: Source) -> bool:
    """Whether this is a call's log, judged without parsing it, since there are thousands."""
    return source.filename == LOG and (source.beside(LABEL) is not None or b'"dialog-acts"' in source.head(4096))


def recognises(source: Source) -> bool:
    turn = first_turn(source)
    if turn.keys() & {"user", "system"}:
        return False
    if "goal-labels" in turn:
        raise BadInput(f"{source.name} holds only the labels of a DSTC2 call. Name its {LOG}, or the folder.")
    return isinstance(turn.get("output"), dict) and "dialog-acts" in turn["output"]


def uses(source: Source) -> bool:
    return source.filename in (_ONTOLOGY, *_LISTS) or (source.filename == LABEL and source.beside(LOG) is not None)


def read(sources: Sequence[Source], siblings: Sequence[Source]) -> Iterator[tuple[str, Dialog]]:
    """The calls, with their splits from the challenge's lists of folders. A folder is named for its call's id."""
    splits = {
        line.rstrip("/").rpartition("/")[2]: _LISTS[sibling.filename]
        for sibling in siblings
        if sibling.filename in _LISTS
        for line in sibling.read_whole().split()
    }
    for source in sources:
        log = _parsed(source)
        with at(source.name):
            dialog = _call(as_object(log, "a call's log"))
        if source.filename == LOG and (labels := source.beside(LABEL)):
            given = _parsed(labels)
            with at(labels.name):
                dialog = _labeled(dialog, as_object(given, "a call's labels"))
        yield source.name, replace(dialog, split=splits.get(dialog.id))


def _parsed(source: Source) -> Any:
    """A file's JSON. The plain parser is tried first, as it is several times faster on a log's many numbers."""
    check_items(text := source.read_whole(), source.name)
    try:
        return whole_value(source) if _SURROGATE.search(text) else json.loads(text, parse_constant=int)
    except (ValueError, RecursionError):
        return whole_value(source)


def _call(log: Mapping[str, Any]) -> Dialog:
    logged = as_list(log.get("turns"), '"turns"')
    check_length(len(logged) and len(logged) + 1)
    turns = [Turn("", "", acts=())]
    for index, item in enumerate(logged):
        with at(f"turn-index {index}"):
            turn = as_object(item, "a turn")
            prompt = as_object(turn.get("output"), '"output"')
            live = as_object(as_object(turn.get("input"), '"input"').get("live"), '"live"')
            text, acts = (
                as_text(prompt.get("transcript"), '"transcript"'),
                _acts(prompt.get("dialog-acts"), "dialog-acts"),
            )
            turns[-1] = replace(turns[-1], system=text, acts=acts)
            turns.append(Turn(_best_words(live), "", acts=(), nbest=_hypotheses(live)))
    if not any(turn.acts for turn in turns):
        turns = [replace(turn, acts=None) for turn in turns]
    meta = {key: log[key] for key in _META if key in log}
    meta |= as_optional_object(log.get("system-specific"), '"system-specific"')
    check_nesting(meta)
    name = as_text(log.get("session-id"), '"session-id"') or digest(turns)[:16]
    dialog = Dialog(name, tuple(turns), meta=meta or None)
    check_dialog(dialog)
    return dialog


def _best_words(live: Mapping[str, Any]) -> str:
    heard = [as_object(item, 'an entry of "asr-hyps"') for item in as_list(live.get("asr-hyps"), '"asr-hyps"')]
    for entry in heard:
        if not is_number(entry.get("score")):
            raise wrong('the "score" in "asr-hyps"', "a number", entry.get("score"))
    return as_text(max(heard, key=lambda entry: entry["score"]).get("asr-hyp"), '"asr-hyp"') if heard else ""


def _hypotheses(live: Mapping[str, Any]) -> tuple[SluHypothesis, ...]:
    hypotheses = []
    for item in as_list(live.get("slu-hyps"), '"slu-hyps"'):
        entry = as_object(item, 'an entry of "slu-hyps"')
        score: Any = entry.get("score")
        if is_number(score) and -_ROUNDING < score < 0:
            score = 0.0
        hypotheses.append(native.checked_hypothesis(score, _acts(entry.get("slu-hyp"), "slu-hyp")))
    return tuple(hypotheses)


def _acts(given: Any, key: str) -> tuple[Act, ...]:
    acts = []
    for item in as_list(given, f'"{key}"'):
        record = as_object(item, "an act")
        name = as_text(record.get("act"), "an act's name").lower()
        for pair in as_list(record.get("slots", []), "an act's slots") or [["", ""]]:
            if not isinstance(pair, list) or len(pair) != 2:
                raise BadInput(f"the act {name[:60]!r} must list pairs of a slot and a value")
            slot, value = as_text(pair[0], "an act's slot"), as_text(pair[1], "an act's value")
            # A request is written as slot=food.
            acts.append(Act(DOMAIN, name, value) if slot == "slot" else Act(DOMAIN, name, slot, value))
    return tuple(acts)


def _labeled(dialog: Dialog, labels: Mapping[str, Any]) -> Dialog:
    if (name := as_text(labels.get("session-id"), '"session-id"')) not in ("", dialog.id):
        raise BadInput(f"these are the labels of the call {name[:60]!r}, but the log beside them is {dialog.id[:60]!r}")
    given = as_list(labels.get("turns"), '"turns"')
    if len(given) != len(dialog.turns) - 1:
        raise BadInput(f"the labels have {len(given)} turns, but the log beside them has {len(dialog.turns) - 1}")
    states: list[State] = [{}]
    for index, item in enumerate(given):
        with at(f"turn-index {index}"):
            goals = as_object(as_object(item, "a turn").get("goal-labels"), '"goal-labels"')
            states.append(STATE.from_json({DOMAIN: goals}))
    turns = tuple(replace(turn, state=state) for turn, state in zip(dialog.turns, states, strict=True))
    check_dialog(dialog := replace(dialog, turns=turns))
    return dialog


def bundled(sources: Sequence[Source], domains: Collection[str], notes: list[str]) -> Ontology:
    """The challenge's ontology, or its four goal slots. All roles are included, since N-best lists use them."""
    for source in sources:
        if source.filename == _ONTOLOGY:
            value = whole_value(source)
            with at(source.name):
                return Ontology(read_schema(as_object(value, "an ontology")))
    return Ontology(Schema({Slot(DOMAIN, name): SlotSpec() for name in _GOAL_SLOTS}, ROLES))


def is_schema(value: Any) -> bool:
    return isinstance(value, dict) and "informable" in value and "domains" not in value


def read_schema(record: Mapping[str, Any]) -> Schema:
    slots = {}
    for name, given in as_object(record.get("informable"), '"informable"').items():
        values = conventions.declared_values(given, f"the values of {name[:60]!r}")
        spec = SlotSpec(values=values, open=not values, aliases=_ALIASES.get(name, ()))
        slots[conventions.checked_slot(DOMAIN, name)] = spec
    return Schema(slots, ROLES)


READER = Reader("DSTC2", recognises, read, uses=uses, bundled=bundled, is_schema=is_schema, read_schema=read_schema)
