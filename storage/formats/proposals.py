"""How far the proposals in a file can be trusted, when they build on each other and nobody has checked them."""

from collections.abc import Sequence

from turnwise.storage.records import Dialog, Proposal, Turn

# A dialog with an entry for each turn: its proposal, or None.
Proposed = tuple[Dialog, Sequence[Proposal | None]]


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
    """What a threshold applies to: the cumulative confidence or, where only acts lack, the least sure act's."""
    return [
        so_far if turn.state is None or proposal is None else _least_sure(proposal)
        for turn, proposal, so_far in zip(dialog.turns, proposals, cumulative(dialog, proposals), strict=True)
    ]


def _least_sure(proposal: Proposal) -> float:
    """Leaving an act out is a decision too, or a proposal of no acts would pass any threshold."""
    made = {act.key: proposal.act_confidence.get(act.key, 0.0) for act in proposal.acts}
    left_out = (1 - odds for act, odds in proposal.act_confidence.items() if act not in made)
    return float(min((*made.values(), *left_out), default=1.0))
