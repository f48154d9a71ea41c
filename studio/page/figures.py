"""The figures of the Metrics tab, as tables, with no page."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from turnwise.engine.evaluation.labels import Bin, Edits, dialog_edits
from turnwise.storage.records import Dialog, Turn
from turnwise.storage.revisions import Revision
from turnwise.storage.runs import Point
from turnwise.studio.page.wording import MODEL_NAMES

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


def acceptance_curve(edits: Sequence[Edits]) -> pd.DataFrame:
    shares = ((n, accepted_unchanged(edits[max(n - WINDOW, 0) : n]).share) for n in range(1, len(edits) + 1))
    return pd.DataFrame([(n, share) for n, share in shares if share is not None], columns=["dialog", "accepted"])


def progress_curve(progress: Sequence[tuple[float, int]]) -> pd.DataFrame:
    """Times become milliseconds since the epoch, which the browser shows in its own zone."""
    return pd.DataFrame([(round(1000 * time), total) for time, total in progress], columns=["time", "dialogs"])


def learning_curves(lines: Mapping[str, Sequence[Point]]) -> pd.DataFrame:
    """The latest measurement of each model at each number of labels."""
    rows = {
        (model, point.labeled): (MODEL_NAMES[model], point.labeled, point.value, point.dialogs)
        for model, points in lines.items()
        for point in points
    }
    columns = ["model", "labeled training dialogs", "edits saved", "dialogs measured on"]
    return pd.DataFrame(sorted(rows.values()), columns=columns)


def loss_curves(points: Sequence[Point]) -> pd.DataFrame:
    rows = sorted((point.name.removeprefix("loss/"), point.step, point.value) for point in points)
    return pd.DataFrame(rows, columns=["term", "step", "loss"])


def calibration_curves(turns: Sequence[Bin], values: Sequence[Bin]) -> pd.DataFrame:
    lines = {"a turn's state": turns, "a new value": values}
    rows = [(name, each.confidence, each.right, each.count) for name, bins in lines.items() for each in bins]
    return pd.DataFrame(rows, columns=["claim", "confidence", "right", "cases"])
