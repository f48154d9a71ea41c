"""When to retrain, what to promote and where to resume: decisions with no clock, disk or model in them."""

import math
from dataclasses import replace

from turnwise.engine.evaluation.labels import Edits
from turnwise.engine.jobs.checkpoints import Serving
from turnwise.storage.settings import RetrainSettings

# Until SDM has this many labeled dialogs, each new one teaches it enough to be worth a refit.
FEW_LABELS = 10
# VLS-GPT starts by itself once there are this many, with a short run so that chat soon works.
FIRST_RUN_LABELS = 5
FIRST_RUN_MINUTES = 3.0
# One refusal may be noise on a small dev set. This many in a row mean that training has gone astray.
PATIENCE = 3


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
    return settings.vls_minutes if serving.p else min(settings.vls_minutes, FIRST_RUN_MINUTES)


def pair_is_no_worse(candidate: Edits, served: Edits | None) -> bool:
    """Both face the same blank editor, so needing no more edits is saving no fewer. `None` is no rival."""
    return served is None or candidate.total <= served.total


def bot_is_no_worse(candidate: float | None, served: float | None) -> bool:
    """Compare response losses. One that is not a number loses to any that is."""
    if candidate is None or served is None:
        return True
    return not math.isnan(candidate) and (math.isnan(served) or candidate <= served)


def after_writing(serving: Serving, candidate: str) -> Serving:
    """A checkpoint counts as refused until it is promoted, so one that breaks its judges is also left behind."""
    return replace(serving, latest=candidate, refusals=serving.refusals + 1)


def after_judging(serving: Serving, candidate: str, *, sdm: str, bot: bool) -> Serving:
    """What to serve next. `sdm` names the SDM fitted to the candidate's q_φ, and is empty if the pair was refused."""
    if bot:
        serving = replace(serving, p=candidate)
    return replace(serving, q=candidate, sdm=sdm, refusals=0) if sdm else serving


def after_refit(serving: Serving, sdm: str, *, fitted_to: str) -> Serving:
    """A refit that a promotion overtook knows the weight of a q_φ that is gone, and is dropped."""
    return replace(serving, sdm=sdm) if serving.q == fitted_to else serving


def resume_order(serving: Serving) -> list[str]:
    """The checkpoints to go on from, best first."""
    gone_astray = serving.refusals > 0 and serving.refusals % PATIENCE == 0
    names = (serving.q,) if gone_astray else (serving.latest, serving.q)
    return [name for name in dict.fromkeys(names) if name]
