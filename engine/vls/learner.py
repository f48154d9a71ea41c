"""What the training loop needs of a preset: two models, and their losses on labeled and on unlabeled dialogs.

Every loss is a mean over dialogs of a mean per token. So a batch gives the same gradient whether it is taken whole,
accumulated in pieces or dealt out to processes.
"""

import random
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple, Protocol, TypeVar

from torch import Tensor, nn

from turnwise.engine.interfaces import GenerativeModel, InferenceModel
from turnwise.storage.records import Dialog

Role = Literal["q", "p"]
Sample = TypeVar("Sample")


class SampledDialog(NamedTuple):
    """One appearance of a dialog in training, with chance of its own, so that it is the same in any batch."""

    number: int  # among the labeled dialogs, or the unlabeled ones
    rng: random.Random


class Objective(NamedTuple):
    loss: Tensor
    terms: Mapping[str, float]  # for the plots
    roles: tuple[Role, ...]  # the models that it trains


class WeightGroup(NamedTuple):
    weights: list[nn.Parameter]
    rate: float  # beside the learning rate


def has_replies(labeled: Sequence[Dialog]) -> bool:
    """Whether an agent wrote anything for p_θ to learn from. The replies in a queued chat are p_θ's own."""
    return any(turn.system.strip() for dialog in labeled if dialog.origin != "chat" for turn in dialog.turns)


class Learner(Protocol[Sample]):
    resumed: bool

    def weights(self, role: Role) -> list[WeightGroup]:
        """All that training changes in one model."""

    def begin_p(self) -> None:
        """Called before the first step of a p_θ that has never been trained."""

    def supervised(self, role: Role, draws: Sequence[SampledDialog]) -> Objective: ...

    def sample(self, dialogs: Sequence[Dialog], *, spare: float | None = None) -> list[Sample]:
        """Decode h for unlabeled dialogs, without gradients: by q_φ for Semi-VL, and by p_θ for Semi-ST.

        What must be prepared first, and once, may take `spare` seconds.
        """

    def unsupervised(self, samples: Sequence[tuple[Sample, random.Random]]) -> Objective: ...

    def seconds_to_guess(self, dialogs: Sequence[Dialog]) -> float:
        """About how long q_φ would take to decode these."""

    def save(self, folder: Path, *, exact: bool = False) -> None:
        """Write `folder`/q and `folder`/p. If `exact`, in full precision: a learner resumed from them is this one."""

    def inference(self) -> InferenceModel: ...

    def bot(self) -> GenerativeModel: ...
