"""How much of the proposals annotators accepted unchanged."""

from collections.abc import Sequence
from dataclasses import dataclass

from turnwise.engine.evaluation.labels import Edits, dialog_edits
from turnwise.storage.records import Dialog, Turn
from turnwise.storage.revisions import Revision

# "Accepted unchanged" is pooled over this many dialogs, so that it follows the models as they improve.
WINDOW = 20


@dataclass(frozen=True)
class Acceptance:
    share: float | None
    dialogs: int


def edits_made(saves: Sequence[Revision]) -> list[Edits]:
    """What was changed in each dialog labeled from proposals. A later fix starts from labels, so it is left out."""
    edits = []
    for save in saves:
        proposals = [proposal for proposal in save.proposals if proposal]
        if not save.parent and len(proposals) == len(save.labels):
            turns = tuple(Turn("", "", labels.state, labels.acts) for labels in save.labels)
            edits.append(dialog_edits(Dialog(save.dialog_id, turns), proposals))
    return edits


def accepted_unchanged(edits: Sequence[Edits]) -> Acceptance:
    """Edits saved, but against what was saved in the page: someone who accepts everything unread scores 100%."""
    recent = edits[-WINDOW:]
    return Acceptance(sum(recent, Edits()).saved, len(recent))


def acceptance_curve(edits: Sequence[Edits], *, most: int) -> dict[int, Acceptance]:
    """The figure as it stood after each of at most `most` of the dialogs, counted from 1, the latest included."""
    ends = reversed(range(len(edits), 0, -(len(edits) // most + 1)))
    return {end: accepted for end in ends if (accepted := accepted_unchanged(edits[:end])).share is not None}
