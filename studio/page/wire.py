"""What the editor's script sends, checked on arrival, and what it is sent. assets/page/labels.js is the other end."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any

from pydantic import BaseModel, Field

from turnwise.engine.text.words import kind_of, words
from turnwise.storage.errors import BadInput
from turnwise.storage.records import Act, Dialog, Proposal, Slot, State, apply_changes, changes_between
from turnwise.studio.page.wording import models_of

Json = dict[str, Any]

Name = Annotated[str, Field(min_length=1)]
Probability = Annotated[float, Field(allow_inf_nan=False)]


class ValueChip(BaseModel):
    domain: Name
    slot: Name
    value: str


class ActChip(BaseModel):
    domain: str
    act: Name
    slot: str
    value: str


class TurnLabels(BaseModel):
    state: list[ValueChip] | None
    acts: list[ActChip] | None


class Shown(BaseModel):
    """The proposal that was on a turn when the person last saw it."""

    changes: list[ValueChip]
    acts: list[ActChip]
    model: str
    confidence: Probability


class Scoped(BaseModel):
    """Every request after the greeting repeats the scope that the greeting gave."""

    scope: str


class Opening(BaseModel):
    id: str


class Advancing(BaseModel):
    skipped: list[str] = []


class LookingAhead(Advancing):
    working_on: str | None = None


class Drafted(BaseModel):
    ids: list[str]


class Flagging(Opening):
    comment: str
    turn: int | None = None


class Resolving(Opening):
    number: int


class Correction(BaseModel):
    id: str
    labels: list[TurnLabels]
    # The number of the last rename that the labels have been through.
    last_rename: int | None = None


class Save(Correction):
    revision: int
    save_id: Annotated[str, Field(min_length=1, max_length=100)]
    seconds: Annotated[float, Field(ge=0, allow_inf_nan=False)]
    proposals: list[Shown | None]
    # As the dialog was handed out, which may no longer be how it would be.
    blind: bool = False
    second: bool = False
    # Given, the answer also holds the next dialog.
    advance: Advancing | None = None


def with_labels(dialog: Dialog, labels: Sequence[TurnLabels]) -> Dialog:
    _check_length(dialog, labels)
    turns = (
        replace(
            turn,
            state=None if label.state is None else apply_changes({}, _values(label.state)),
            acts=None if label.acts is None else _acts(label.acts),
        )
        for turn, label in zip(dialog.turns, labels, strict=True)
    )
    return replace(dialog, turns=tuple(turns))


def proposals_shown(dialog: Dialog, shown: Sequence[Shown | None]) -> list[Proposal | None]:
    """Each turn's proposed changes on top of the saved state before it, so that one mistake counts as one edit."""
    _check_length(dialog, shown)
    befores = [{}, *(turn.state or {} for turn in dialog.turns)]
    return [
        Proposal(apply_changes(before, _values(one.changes)), _acts(one.acts), one.model, one.confidence)
        if one
        else None
        for before, one in zip(befores, shown, strict=False)
    ]


def turns_json(dialog: Dialog) -> list[Json]:
    return [
        {
            "user": turn.user,
            "system": turn.system,
            "spellings": _spellings(turn.user, turn.system),
            "state": None if turn.state is None else [_value_json(*item) for item in turn.state.items()],
            "acts": None if turn.acts is None else [_act_json(act) for act in turn.acts],
        }
        for turn in dialog.turns
    ]


def proposals_json(dialog: Dialog, proposals: Sequence[Proposal]) -> list[Json]:
    """Proposals as changes to the state that the model took the turn before to have."""
    before: State = {}
    documents = []
    for turn, proposal in zip(dialog.turns, proposals, strict=False):
        documents.append(_proposal_json(before, proposal))
        before = proposal.state if turn.state is None else turn.state
    return documents


def _proposal_json(before: State, proposal: Proposal) -> Json:
    changes = [
        _value_json(slot, value) | {"p": proposal.slot_confidence.get(slot)}
        for slot, value in changes_between(before, proposal.state).items()
    ]
    odds = {slot: {proposal.state[slot]: p} for slot, p in proposal.slot_confidence.items() if slot in proposal.state}
    for slot, others in proposal.alternatives.items():
        odds.setdefault(slot, {}).update(others)
    made = {act.key for act in proposal.acts}
    return {
        "changes": changes,
        "acts": [_act_json(act) | {"p": proposal.act_confidence.get(act.key)} for act in proposal.acts],
        "other_acts": [
            _act_json(Act(*key)) | {"p": p} for key, p in proposal.act_confidence.items() if key not in made
        ],
        "alternatives": [_value_json(slot, value) | {"p": p} for slot in odds for value, p in odds[slot].items()],
        "confidence": proposal.turn_confidence,
        "model": proposal.model,
        "source": models_of(proposal.model),
    }


def _spellings(*texts: str) -> list[tuple[str, str]]:
    """Numbers and times that labels would write otherwise, such as ("five", "5") and ("7 pm", "19:00")."""
    pairs = ((text[word.start : word.end], word.text) for text in texts for word in words(text) if kind_of(word.text))
    return [(said, meant) for said, meant in dict.fromkeys(pairs) if said != meant]


def _value_json(slot: Slot, value: str) -> Json:
    return {"domain": slot.domain, "slot": slot.name, "value": value}


def _act_json(act: Act) -> Json:
    return {"domain": act.domain, "act": act.act, "slot": act.slot, "value": act.value}


def _values(chips: Sequence[ValueChip]) -> dict[Slot, str]:
    return {Slot(chip.domain, chip.slot): chip.value for chip in chips}


def _acts(chips: Sequence[ActChip]) -> tuple[Act, ...]:
    return tuple(Act(chip.domain, chip.act, chip.slot, chip.value) for chip in chips)


def _check_length(dialog: Dialog, per_turn: Sequence[object]) -> None:
    if len(per_turn) != len(dialog.turns):
        raise BadInput(f"Dialog {dialog.id} has {len(dialog.turns)} turns, but the page sent {len(per_turn)}.")
