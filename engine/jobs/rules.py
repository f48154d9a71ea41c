"""When to retrain, what to promote and where to resume: decisions with no clock, disk or model in them."""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean, stdev
from typing import Literal

from turnwise.engine.serving.checkpoints import Serving
from turnwise.storage.settings import RetrainSettings

# Until SDM has this many labeled dialogs, each new one teaches it enough to be worth a refit.
FEW_LABELS = 10
# VLS-GPT starts by itself once there are this many, with a short run so that chat soon works.
FIRST_RUN_LABELS = 5
FIRST_RUN_MINUTES = 3.0
# One refusal may be noise on a small dev set. This many in a row mean that training has gone astray.
PATIENCE = 3
# On fewer dialogs than this, neither the gain nor its standard error means much.
LEAST_JUDGES = 10

Outcome = Literal["better", "worse", "undecided"]


def sdm_is_due(
    settings: RetrainSettings, *, changed: bool, new_saves: int, fitted_on: int, reshaped: bool = False
) -> bool:
    """`changed` with no new saves means an import, which is always worth a refit, as an edit of the schema is."""
    return changed and (reshaped or not 0 < new_saves < settings.sdm_after_saves or fitted_on < FEW_LABELS)


def vls_is_due(settings: RetrainSettings, *, first: bool, changed: bool, new_labels: int, minutes: float) -> bool:
    """`changed`, `new_labels` and `minutes` count from the last attempt, so that one that failed is not looped on."""
    needed = min(settings.vls_after_labels, FIRST_RUN_LABELS) if first else settings.vls_after_labels
    return new_labels >= needed or (changed and minutes >= settings.vls_after_minutes)


def vls_minutes(settings: RetrainSettings, serving: Serving) -> float:
    return settings.vls_minutes if serving.latest else min(settings.vls_minutes, FIRST_RUN_MINUTES)


def compare(gains: Sequence[float]) -> Outcome:
    """A candidate against what serves, given what it gains on each dialog. The mean must exceed its standard error."""
    if len(gains) < LEAST_JUDGES:
        return "undecided"
    mean, error = fmean(gains), stdev(gains) / math.sqrt(len(gains))
    # A gain on a single dialog equals its standard error, and rounding must not decide that.
    if abs(mean) <= error or math.isclose(abs(mean), error):
        return "undecided"
    return "better" if mean > 0 else "worse"


def after_writing(serving: Serving, candidate: str) -> Serving:
    """An earlier checkpoint that was never judged counts as refused, so one that breaks its judges is left behind."""
    if serving.unjudged:
        serving = replace(serving, latest=serving.unjudged, refusals=serving.refusals + 1)
    return replace(serving, unjudged=candidate)


def after_judging(serving: Serving, candidate: str, *, q: Outcome, sdm: str, bot: bool) -> Serving:
    """What to serve next. `sdm` names a new SDM to serve, if there is one."""
    return replace(
        serving,
        sdm=sdm or serving.sdm,
        q=candidate if q == "better" else serving.q,
        p=candidate if bot else serving.p,
        latest=candidate,
        unjudged="",
        refusals=serving.refusals + 1 if q == "worse" else 0,
    )


def after_refit(serving: Serving, sdm: str, *, fitted_to: str) -> Serving:
    """A refit that a promotion overtook knows the weight of a q_φ that is gone, and is dropped."""
    return replace(serving, sdm=sdm) if serving.q == fitted_to else serving


def resume_order(serving: Serving) -> list[str]:
    """The checkpoints to go on from, best first."""
    gone_astray = serving.q and serving.refusals > 0 and serving.refusals % PATIENCE == 0
    names = (serving.q,) if gone_astray else (serving.unjudged, serving.latest, serving.q)
    return [name for name in dict.fromkeys(names) if name]
