"""Models that once served together, and which of them stay on disk to roll back to."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

# A VLS-GPT checkpoint takes hundreds of megabytes, and an SDM about ten.
SPARE_VLS = 2
MOST_EARLIER = 12
LATEST_KEPT = 3


@dataclass(frozen=True)
class Lineup:
    """The checkpoints that served once `run` had ended. The empty name means none."""

    run: int
    sdm: str
    q: str
    p: str

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for name in (self.sdm, self.q, self.p) if name))


def worth_keeping(earlier: Sequence[Lineup], *, in_use: Collection[str]) -> tuple[Lineup, ...]:
    """Of lineups in the order that they served, those to keep beside the checkpoints `in_use`.

    SDM refits after every few saves, so the latest dozen would reach back minutes. They thin out with age instead.
    """
    kept: list[Lineup] = []
    spare: set[str] = set()
    for lineup in reversed(earlier):
        wanted = spare | {name for name in (lineup.q, lineup.p) if name and name not in in_use}
        if len(wanted) <= SPARE_VLS:
            kept.insert(0, lineup)
            spare = wanted
    while len(kept) > MOST_EARLIER and (crowded := _most_crowded(kept)):
        kept.remove(crowded)
    return tuple(kept)


def _most_crowded(lineups: Sequence[Lineup]) -> Lineup | None:
    """The one whose loss leaves the smallest gap for its age. Those on either side of a promotion stay."""
    newest = max(lineup.run for lineup in lineups)
    gaps = {
        lineup: abs(after.run - before.run) / (newest + 1 - lineup.run)
        for before, lineup, after in zip(lineups, lineups[1:-LATEST_KEPT], lineups[2:], strict=False)
        if (before.q, before.p) == (lineup.q, lineup.p) == (after.q, after.p)
    }
    return min(gaps, key=gaps.__getitem__, default=None)
