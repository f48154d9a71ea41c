"""The constants of the training loop, for each preset."""

from dataclasses import dataclass

from turnwise.engine.vls.schedule import Curve, ramp, triangle


@dataclass(frozen=True)
class Batching:
    batch: int  # dialogs a step in each process, where vls.batch_size is 0
    piece: int  # the most in one forward pass: a larger batch accumulates its gradient


@dataclass(frozen=True)
class Recipe:
    curve: Curve  # the learning rate through each phase
    epochs: int  # at most, for each model in the first stage
    epochs_before_mix: int  # the same, where a second stage can use the time
    semi_epochs: int  # at most, over the unlabeled dialogs
    semi_rate: float  # the second stage's learning rate, beside the first's
    replay: int  # unlabeled minibatches for each labeled one: 3 in the authors' code at 10% labeled
    betas: tuple[float, float]
    cpu: Batching
    gpu: Batching


COMPACT = Recipe(
    curve=ramp,
    epochs=12,
    epochs_before_mix=5,
    semi_epochs=4,
    semi_rate=0.5,
    replay=3,
    betas=(0.9, 0.98),
    cpu=Batching(batch=1, piece=2),
    gpu=Batching(batch=4, piece=8),
)
PAPER = Recipe(
    curve=triangle,
    epochs=50,
    epochs_before_mix=50,
    semi_epochs=40,
    semi_rate=1.0,
    replay=3,
    betas=(0.9, 0.999),
    cpu=Batching(batch=32, piece=2),
    gpu=Batching(batch=32, piece=2),
)
RECIPES = {"compact": COMPACT, "paper": PAPER}
