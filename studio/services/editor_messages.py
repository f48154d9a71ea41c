"""The editor's requests, and labels and proposals in the form that it reads: assets/web/editor/labels.js."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, NotRequired, TypedDict

from pydantic import BaseModel, Field

from turnwise.engine.text.words import kind_of, words
from turnwise.storage.errors import BadInput
from turnwise.storage.records import Act, Dialog, Proposal, Slot, State, apply_changes, changes_between

Json = dict[str, Any]

Name = Annotated[str, Field(min_length=1)]
Probability = Annotated[float, Field(allow_inf_nan=False)]


class ValueJson(TypedDict):
    """A slot's value. A proposed one has its probability, `p`."""

    domain: str
    slot: str
    value: str
    p: NotRequired[float | None]


class ActJson(ValueJson):
    """A system act."""

    act: str


class LabelsJson(TypedDict):
    """A turn's whole state and its acts. None means not labeled."""

    state: list[ValueJson] | None
    acts: list[ActJson] | None


class TurnJson(LabelsJson):
    """A turn's text and labels."""

    user: str
    system: str
    spellings: list[tuple[str, str]]


class ProposalJson(TypedDict):
    """A model's proposal for a turn, as changes to the state before it, with the runners-up."""

    changes: list[ValueJson]
    acts: list[ActJson]
    other_acts: list[ActJson]
    alternatives: list[ValueJson]
    confidence: float
    model: str


class ValueChip(BaseModel, extra="allow"):
    """A slot's value as the editor sends it. The editor's own marks pass through unread."""

    domain: Name
    slot: Name
    value: str


class ActChip(BaseModel, extra="allow"):
    """An act as the editor sends it."""

    domain: str
    act: Name
    slot: str
    value: str


class TurnLabels(BaseModel):
    """A turn's whole state and its acts, as the editor sends them."""

    state: list[ValueChip] | None
    acts: list[ActChip] | None


class ShownProposal(BaseModel, extra="allow"):
    """The proposal that was on a turn when the person last saw it."""

    changes: list[ValueChip]
    acts: list[ActChip]
    model: str
    confidence: Probability


class EditedTurn(BaseModel, extra="allow"):
    """A turn as the editor holds it: its changes to the state, and its acts."""

    changes: list[ValueChip]
    acts: list[ActChip]
    proposal: ShownProposal | None


class OpenRequest(BaseModel):
    """Names a dialog."""

    id: str


class NextRequest(BaseModel):
    """Asks for the next dialog in the queue, other than those skipped."""

    skipped: list[str] = []


class PrefetchRequest(NextRequest):
    """Asks for proposals to be prefetched while the dialog `id` is open, and may renew its lease."""

    id: str
    renews: bool = False


class DraftChange(OpenRequest):
    """Stores a draft, or with no body discards it."""

    name: Annotated[str, Field(min_length=1, max_length=1_000)]
    time: Annotated[float, Field(allow_inf_nan=False)]
    body: Json | None


class DraftsRequest(BaseModel):
    """The changes to a person's drafts since the last request."""

    changes: list[DraftChange]


class MeaningsRequest(BaseModel):
    """Asks what these labels would be stored as."""

    chips: list[Annotated[ActChip | ValueChip, Field(union_mode="left_to_right")]]


class FlagRequest(OpenRequest):
    """Raises a flag on a dialog, or on one of its turns."""

    comment: str
    turn: int | None = None


class ResolveRequest(OpenRequest):
    """Resolves one of a dialog's flags."""

    number: int


class LabelsRequest(OpenRequest):
    """A request about unsaved labels: which text they were made for, and which renames they have been through."""

    digest: str
    renames: list[int]


class FollowRequest(LabelsRequest):
    """Asks for unsaved labels in the schema's current names."""

    revision: int
    opened: list[TurnLabels]  # the stored labels that the edits began from
    versions: Annotated[list[list[EditedTurn]], Field(min_length=1)]  # those on screen, then the undo history


class ProposeRequest(LabelsRequest):
    """Asks for the proposals from the turn `first` to the last one that `labels` reaches."""

    labels: list[TurnLabels]
    first: Annotated[int, Field(ge=0)] = 0


class SaveRequest(LabelsRequest):
    """Saves labels on top of `revision`. Repeating a `save_id` stores nothing new."""

    labels: list[TurnLabels]
    revision: int
    save_id: Annotated[str, Field(min_length=1, max_length=100)]
    seconds: Annotated[float, Field(ge=0, allow_inf_nan=False)]
    proposals: list[ShownProposal | None]
    # As they were when the dialog was opened. The team's rules may have changed since.
    blind: bool = False
    second: bool = False
    # If given, the reply also holds the next dialog.
    advance: NextRequest | None = None


def with_labels(dialog: Dialog, labels: Sequence[TurnLabels]) -> Dialog:
    check_length(dialog, labels)
    turns = (
        replace(
            turn,
            state=None if label.state is None else apply_changes({}, values_of(label.state)),
            acts=None if label.acts is None else acts_of(label.acts),
        )
        for turn, label in zip(dialog.turns, labels, strict=True)
    )
    return replace(dialog, turns=tuple(turns))


def proposals_shown(dialog: Dialog, shown: Sequence[ShownProposal | None]) -> list[Proposal | None]:
    """Each turn's proposed changes on top of the saved state before it, so that one mistake counts as one edit."""
    check_length(dialog, shown)
    befores = [{}, *(turn.state or {} for turn in dialog.turns)]
    return [
        Proposal(apply_changes(before, values_of(one.changes)), acts_of(one.acts), one.model, one.confidence)
        if one
        else None
        for before, one in zip(befores, shown, strict=False)
    ]


def labels_json(dialog: Dialog) -> list[LabelsJson]:
    return [
        {
            "state": None if turn.state is None else [value_json(*item) for item in turn.state.items()],
            "acts": None if turn.acts is None else [act_json(act) for act in turn.acts],
        }
        for turn in dialog.turns
    ]


def turns_json(dialog: Dialog) -> list[TurnJson]:
    return [
        {"user": turn.user, "system": turn.system, "spellings": _spellings(turn.user, turn.system), **labels}
        for turn, labels in zip(dialog.turns, labels_json(dialog), strict=True)
    ]


def proposals_json(dialog: Dialog, proposals: Sequence[Proposal]) -> list[ProposalJson]:
    """Proposals as changes to the state that the model took the turn before to have."""
    before: State = {}
    documents = []
    for turn, proposal in zip(dialog.turns, proposals, strict=False):
        documents.append(_proposal_json(before, proposal))
        before = proposal.state if turn.state is None else turn.state
    return documents


def _proposal_json(before: State, proposal: Proposal) -> ProposalJson:
    changes = [
        ValueJson({**value_json(slot, value), "p": proposal.slot_confidence.get(slot)})
        for slot, value in changes_between(before, proposal.state).items()
    ]
    odds = {slot: {proposal.state[slot]: p} for slot, p in proposal.slot_confidence.items() if slot in proposal.state}
    for slot, others in proposal.alternatives.items():
        odds.setdefault(slot, {}).update(others)
    made = {act.key for act in proposal.acts}
    return {
        "changes": changes,
        "acts": [{**act_json(act), "p": proposal.act_confidence.get(act.key)} for act in proposal.acts],
        "other_acts": [
            {**act_json(Act(*key)), "p": p} for key, p in proposal.act_confidence.items() if key not in made
        ],
        "alternatives": [{**value_json(slot, value), "p": p} for slot in odds for value, p in odds[slot].items()],
        "confidence": proposal.turn_confidence,
        "model": proposal.model,
    }


def _spellings(*texts: str) -> list[tuple[str, str]]:
    """Numbers and times that labels would write otherwise, such as ("five", "5") and ("7 pm", "19:00")."""
    pairs = ((text[word.start : word.end], word.text) for text in texts for word in words(text) if kind_of(word.text))
    return [(said, meant) for said, meant in dict.fromkeys(pairs) if said != meant]


def value_json(slot: Slot, value: str) -> ValueJson:
    return {"domain": slot.domain, "slot": slot.name, "value": value}


def act_json(act: Act) -> ActJson:
    return {"domain": act.domain, "act": act.act, "slot": act.slot, "value": act.value}


def values_of(chips: Sequence[ValueChip]) -> dict[Slot, str]:
    return {Slot(chip.domain, chip.slot): chip.value for chip in chips}


def acts_of(chips: Sequence[ActChip]) -> tuple[Act, ...]:
    return tuple(Act(chip.domain, chip.act, chip.slot, chip.value) for chip in chips)


def check_length(dialog: Dialog, per_turn: Sequence[object]) -> None:
    if len(per_turn) != len(dialog.turns):
        raise BadInput(f"Dialog {dialog.id} has {len(dialog.turns)} turns, but the page sent {len(per_turn)}.")
