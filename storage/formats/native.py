"""Reading and writing Turnwise's own format: JSON Lines, one dialog a line, with any proposals."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import IO, Any, get_args

import msgspec

from turnwise.storage import jsontext
from turnwise.storage.content import digest
from turnwise.storage.errors import BadInput
from turnwise.storage.formats.io.json_values import check_format, check_nesting, first_turns
from turnwise.storage.formats.io.sources import Source
from turnwise.storage.formats.native_quick import placed_values, quick_dialog
from turnwise.storage.jsontext import as_list, as_object, as_optional_object, as_text, is_number, wrong
from turnwise.storage.layers import ACTS, LAYERS, act_from_json, act_to_json, check_dialog
from turnwise.storage.records import (
    Act,
    Dialog,
    Origin,
    Proposal,
    Provenance,
    SluHypothesis,
    Split,
    Turn,
    check_length,
    nest,
)

FORMAT = 1
RESERVED = "turnwise"

_DIALOG_KEYS = {"id", "meta", "turns", RESERVED}
_TURN_KEYS = {"user", "system", *(layer.name for layer in LAYERS), "nbest", "proposal", RESERVED}
_ACT_KEYS = {"domain", "act", "slot", "value"}
_TURNS = tuple[Turn, ...]

# A dialog with an entry for each turn: its proposal, or None.
Proposed = tuple[Dialog, Sequence[Proposal | None]]


def recognises(source: Source) -> bool:
    return any(map(_are_turns, list(first_turns(source))))


def _are_turns(turns: Any) -> bool:
    """Whether these are native turns. Other formats have "turns" too, with one speaker in each."""
    turn = turns[0] if isinstance(turns, list) and turns else None
    return not isinstance(turn, dict) or "user" in turn or "system" in turn or not turn.keys() & {"speaker", "role"}


def read(
    sources: Sequence[Source], siblings: Sequence[Source], *, proposals: bool = False
) -> Iterator[tuple[str, Dialog]]:
    for source in sources:
        for place, value in placed_values(source, quick_dialog):
            try:
                if proposals and isinstance(value, dict):
                    _adopt_proposals(value)
                dialog = value if isinstance(value, Dialog) else dialog_from_json(value)
            except BadInput as error:
                raise BadInput(f"{place}: {error}") from None
            yield place, dialog


def _adopt_proposals(record: dict[str, Any]) -> None:
    """Put the proposals of a parsed line in the place of the labels that it lacks."""
    turns = [turn for turn in as_list(record.get("turns", []), '"turns"') if isinstance(turn, dict)]
    for part, keys in [(record, ["labels"]), *((turn, [layer.name for layer in LAYERS]) for turn in turns)]:
        proposal = as_optional_object(part.pop("proposal", None), 'a "proposal"')
        for key in filter(proposal.__contains__, keys):
            if part.get(key) is None:
                part[key] = proposal[key]
            elif key == "labels" and isinstance(part[key], dict):
                part[key] = {**as_optional_object(proposal[key], 'a proposal\'s "labels"'), **part[key]}


def write(dialogs: Iterable[Dialog], output: IO[str]) -> Counter[str]:
    return write_proposed(((dialog, [None] * len(dialog.turns)) for dialog in dialogs), output)


def write_proposed(proposed: Iterable[Proposed], output: IO[str]) -> Counter[str]:
    for dialog, proposals in proposed:
        output.write(dialog_to_line(dialog, proposals) + "\n")
    return Counter()


def dialog_from_json(value: Any) -> Dialog:
    """The checked dialog for one parsed line. A missing id becomes a hash of its text."""
    record = as_object(value, "a dialog")
    if "turns" not in record:
        raise BadInput('the dialog has no "turns"')
    check_length(len(as_list(record["turns"], '"turns"')))
    turns = _bare_turns(record["turns"]) or _turns(record["turns"])
    if (meta := record.get("meta")) is not None:
        check_nesting(as_object(meta, '"meta"'))
    split, origin = read_reserved(record) if RESERVED in record else (None, "import")
    name = as_text(record.get("id"), '"id"') or digest(turns)[:16]
    dialog = Dialog(name, turns, split, origin, meta, _unknown(record, _DIALOG_KEYS))
    check_dialog(dialog)
    return dialog


def _bare_turns(values: list[Any]) -> tuple[Turn, ...] | None:
    """The turns of a raw log, with two messages and nothing else, which msgspec builds several times as fast."""
    try:
        return msgspec.convert(values, _TURNS) if max(map(len, values)) == 2 else None
    except (TypeError, msgspec.ValidationError, UnicodeError):
        return None


def _turns(values: list[Any]) -> tuple[Turn, ...]:
    turns = []
    for number, turn in enumerate(values, 1):
        try:
            turns.append(_turn(turn))
        except BadInput as error:
            raise BadInput(f"turn {number}: {error}") from None
    return tuple(turns)


def read_reserved(record: Mapping[str, Any]) -> tuple[Split | None, Origin]:
    """A dialog's split and origin, from its reserved key."""
    reserved = as_optional_object(record.get(RESERVED), f'"{RESERVED}"')
    check_format(reserved.get("format"), FORMAT)
    split: Any = reserved.get("split")
    origin: Any = reserved.get("origin") or "import"
    if split not in (None, *get_args(Split)):
        raise BadInput('the split must be "train", "dev" or "test"')
    if origin not in get_args(Origin):
        raise BadInput('the origin must be "import" or "chat"')
    return split, origin


def read_stamp(record: Mapping[str, Any]) -> Provenance | None:
    """Who labeled a turn and when, from its reserved key."""
    reserved = as_optional_object(record.get(RESERVED), f'"{RESERVED}"')
    author, time = as_text(reserved.get("author"), '"author"'), as_text(reserved.get("time"), '"time"')
    return Provenance(author, time) if author or time else None


def _unknown(record: Mapping[str, Any], known: set[str]) -> dict[str, Any]:
    if record.keys() <= known:
        return {}
    unknown = {key: value for key, value in record.items() if key not in known}
    check_nesting(unknown)
    return unknown


def _turn(value: Any) -> Turn:
    record = as_object(value, "a turn")
    if "user" not in record and "system" not in record:
        raise BadInput('a turn needs "user" or "system", and this has neither')
    labels = {layer.name: layer.from_json(given) for layer in LAYERS if (given := record.get(layer.name)) is not None}
    nbest = None if (given := record.get("nbest")) is None else tuple(map(_hypothesis, as_list(given, '"nbest"')))
    extra = _unknown(record, _TURN_KEYS)
    # Acts and hypotheses cannot hold unknown keys, so those that have any are kept whole for the export.
    kept = {}
    if labels.get("acts") and not _ACT_KEYS.issuperset(chain.from_iterable(record["acts"])):
        kept["acts"] = [act for act in record["acts"] if _unknown(act, _ACT_KEYS)]
    if nbest and any(
        _unknown(entry, {"score", "acts"}) or any(_unknown(act, _ACT_KEYS) for act in entry.get("acts") or ())
        for entry in record["nbest"]
    ):
        check_nesting(record["nbest"])
        kept["nbest"] = record["nbest"]
    if kept:
        extra[RESERVED] = kept
    stamp = read_stamp(record) if RESERVED in record and labels else None
    user, system = as_text(record.get("user"), '"user"'), as_text(record.get("system"), '"system"')
    return Turn(user, system, nbest=nbest, stamp=stamp, extra=extra, **labels)


def _hypothesis(value: Any) -> SluHypothesis:
    record = as_object(value, 'an entry of "nbest"')
    return checked_hypothesis(record.get("score"), () if record.get("acts") is None else ACTS.from_json(record["acts"]))


def checked_hypothesis(score: Any, acts: tuple[Act, ...]) -> SluHypothesis:
    if not is_number(score):
        raise wrong('the "score" in an N-best list', "a number", score)
    if not math.isfinite(score):
        raise BadInput('the "score" in an N-best list is too large')
    return SluHypothesis(score, acts)


def dialog_to_line(dialog: Dialog, proposals: Sequence[Proposal | None] | None = None) -> str:
    """The dialog's line, without its line end. Unlike `json.dumps`, it keeps the spelling of numbers."""
    line = jsontext.dumps(dialog_to_json(dialog, proposals))
    # JSON allows these in strings, but many tools would split the line there.
    return line.replace("\x85", "\\u0085").replace("\u2028", "\\u2028").replace("\u2029", "\\u2029")


def dialog_to_json(dialog: Dialog, proposals: Sequence[Proposal | None] | None = None) -> dict[str, Any]:
    """The dialog as JSON. `proposals` has one entry a turn, which is written only where the turn lacks a label."""
    record: dict[str, Any] = {"id": dialog.id}
    if dialog.meta is not None:
        record["meta"] = dict(dialog.meta)
    proposals = proposals or [None] * len(dialog.turns)
    rows = zip(dialog.turns, proposals, cumulative(dialog, proposals), strict=True)
    record["turns"] = [_turn_to_json(*row) for row in rows]
    return {**record, **dialog.extra, RESERVED: reserved_to_json(dialog)}


def reserved_to_json(dialog: Dialog) -> dict[str, Any]:
    return {"format": FORMAT, **({"split": dialog.split} if dialog.split else {}), "origin": dialog.origin}


def stamp_to_json(turn: Turn) -> dict[str, Any]:
    """The keys that say who labeled a turn and when."""
    return {RESERVED: {"author": turn.stamp.author, "time": turn.stamp.time}} if turn.stamp else {}


def _turn_to_json(turn: Turn, proposal: Proposal | None, so_far: float) -> dict[str, Any]:
    record: dict[str, Any] = {"user": turn.user, "system": turn.system}
    extra = dict(turn.extra)
    kept = extra.pop(RESERVED, {})
    for layer in LAYERS:
        if (label := layer.of(turn)) is not None:
            record[layer.name] = layer.to_json(label)
    if turn.acts and "acts" in kept:
        _restore_act_keys(record["acts"], turn.acts, kept["acts"])
    if turn.nbest is not None:
        record["nbest"] = kept.get("nbest") or [
            {"score": hypothesis.score, "acts": ACTS.to_json(hypothesis.acts)} for hypothesis in turn.nbest
        ]
    if proposal is not None and lacks_label(turn):
        record["proposal"] = _proposal_to_json(proposal, so_far)
    return record | extra | stamp_to_json(turn)


def _restore_act_keys(written: list[dict[str, Any]], acts: Sequence[Act], imported: Iterable[Any]) -> None:
    """Give each act that the turn still has the unknown keys with which it was imported."""
    free = dict(enumerate(acts))
    for original in imported:
        if (index := next((index for index, act in free.items() if act == act_from_json(original)), None)) is not None:
            written[index] |= _unknown(original, _ACT_KEYS)
            del free[index]


def _proposal_to_json(proposal: Proposal, so_far: float) -> dict[str, Any]:
    alternatives = {
        slot: [{"value": value, "confidence": float(p)} for value, p in ranked]
        for slot, ranked in proposal.alternatives.items()
        if ranked
    }
    return {
        "state": nest(proposal.state),
        "acts": ACTS.to_json(proposal.acts),
        "confidence": {
            "turn": float(proposal.turn_confidence),
            "cumulative": so_far,
            "state": nest({slot: float(p) for slot, p in proposal.slot_confidence.items()}),
            "acts": [act_to_json(Act(*act)) | {"confidence": float(p)} for act, p in proposal.act_confidence.items()],
        },
        "alternatives": nest(alternatives),
        "states": [{"state": nest(state), "confidence": float(p)} for state, p in proposal.states],
        "model": proposal.model,
    }


def lacks_label(turn: Turn) -> bool:
    return turn.state is None or turn.acts is None


def cumulative(dialog: Dialog, proposals: Sequence[Proposal | None]) -> list[float]:
    """For each turn, P(no proposed state needs an edit, from the last labeled state up to this one).

    A turn's own confidence takes the state before it as right, so it stays high while an earlier mistake is carried on.
    """
    chances, before = [], 1.0
    for turn, proposal in zip(dialog.turns, proposals, strict=True):
        chances.append(before * float(proposal.turn_confidence) if proposal else 0.0)
        before = chances[-1] if turn.state is None else 1.0
    return chances


def confidences(dialog: Dialog, proposals: Sequence[Proposal | None]) -> list[float]:
    """Each turn's figure for a threshold: `cumulative` or, if only acts are missing, the least sure act's."""
    return [
        so_far if turn.state is None or proposal is None else _least_sure(proposal)
        for turn, proposal, so_far in zip(dialog.turns, proposals, cumulative(dialog, proposals), strict=True)
    ]


def _least_sure(proposal: Proposal) -> float:
    """The lowest confidence of any act, proposed or left out. Else a proposal of no acts would pass any threshold."""
    made = {act.key: proposal.act_confidence.get(act.key, 0.0) for act in proposal.acts}
    left_out = (1 - odds for act, odds in proposal.act_confidence.items() if act not in made)
    return float(min((*made.values(), *left_out), default=1.0))
