"""Training VLS-GPT: supervised first, then on the labeled and unlabeled mix.

The loop yields a record after every step. Logging, saving and cancelling belong to its caller.
"""

import math
import random
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from turnwise.engine.vls.compact import CompactLearner
from turnwise.engine.vls.decoding import WIDTH
from turnwise.engine.vls.learner import Draw, Learner, Objective, Role
from turnwise.engine.vls.optimizing import Optimizer
from turnwise.engine.vls.ranks import join_ranks
from turnwise.engine.vls.roles import Chatting, Labeling
from turnwise.engine.vls.schedule import Losses, Phase, Stage, run_phases
from turnwise.storage.errors import NotReady
from turnwise.storage.records import Dialog
from turnwise.storage.schema import Ontology
from turnwise.storage.settings import VlsSettings

CHAT_FIRST_Q_SHARE = 0.2
MAX_EPOCHS = 12
MAX_SEMI_EPOCHS = 4
SEMI_RATE = 0.5  # the second stage's learning rate, beside the first's
REPLAY = 3  # unlabeled minibatches for each labeled one, as in the authors' code at 10% labeled
GPU_BATCH = 4
ROLES: tuple[Role, ...] = ("q", "p")


@dataclass(frozen=True)
class Progress:
    stage: Stage
    step: int
    fraction: float  # of the whole run
    losses: Mapping[str, float]
    labeled_seen: int  # distinct dialogs
    unlabeled_seen: int


class Deck:
    """Dialogs' numbers, shuffled epoch after epoch. Processes shuffle alike and deal them out, so none runs dry."""

    def __init__(self, size: int, name: str, *, rank: int, processes: int) -> None:
        self.size, self._name, self._rank, self._processes = size, name, rank, processes
        self.dealt = 0  # to all processes together
        self._epoch: tuple[int, list[int]] = (-1, [])

    def deal(self, each: int) -> list[Draw]:
        first = self.dealt + self._rank * each
        self.dealt += self._processes * each
        return [Draw(self._number(at), random.Random(f"{self._name}/{at}")) for at in range(first, first + each)]

    def _number(self, place: int) -> int:
        epoch, index = divmod(place, self.size)
        if self._epoch[0] != epoch:
            self._epoch = epoch, random.Random(f"{self._name}/epoch {epoch}").sample(range(self.size), self.size)
        return self._epoch[1][index]


class Trainer:
    def __init__(
        self,
        labeled: Sequence[Dialog],
        unlabeled: Sequence[Dialog],
        ontology: Ontology,
        settings: VlsSettings,
        *,
        seed: int = 0,
        resume: Path | None = None,
        chat_first: bool = False,
    ) -> None:
        """`chat_first` is for a run too short to teach both models well: it is all supervised, and mostly p_θ's."""
        if not labeled:
            raise NotReady("VLS-GPT has no labeled training dialogs to learn from. Label or import some first.")
        self._unlabeled = [dialog.without_labels() for dialog in unlabeled if dialog.origin != "chat"]
        self._settings = replace(settings, method="sup-only", q_share=CHAT_FIRST_Q_SHARE) if chat_first else settings
        self._accelerator = accelerator = join_ranks()
        self._batch_size = settings.batch_size or (GPU_BATCH if accelerator.device.type == "cuda" else 1)
        self._stride = self._batch_size * accelerator.num_processes
        torch.manual_seed(seed)

        self.learner: Learner[Any] = CompactLearner(
            labeled, ontology, self._settings, device=accelerator.device, resume=resume
        )
        self._optimizers = {
            role: Optimizer(self.learner.weights(role), accelerator, settings.learning_rate) for role in ROLES
        }
        deck = partial(Deck, rank=accelerator.process_index, processes=accelerator.num_processes)
        self._labeled_deck = deck(len(labeled), f"{seed}/labeled")
        self._unlabeled_deck = deck(len(self._unlabeled), f"{seed}/unlabeled")
        self._sampled: deque[list[tuple[Any, random.Random]]] = deque()  # minibatches
        self._mixed_steps = 0
        self._p_is_new = not self.learner.resumed

    def run(self, *, seconds: float | None = None, steps: int | None = None) -> Iterator[Progress]:
        """Train for `seconds`, or for `steps`, which is repeatable. With neither, until more would only memorise."""
        return self._progress(self._phases(), seconds, steps)

    def run_second_stage(self, *, seconds: float | None = None, steps: int | None = None) -> Iterator[Progress]:
        """One arm of an experiment: the whole budget goes to the second stage, however many epochs that makes.

        Under `sup-only` that stage has its labeled minibatches alone.
        """
        return self._progress([replace(self._second_stage(1.0), most_steps=math.inf)], seconds, steps)

    def save(self, folder: Path) -> None:
        self.learner.save(folder)

    def inference(self) -> Labeling:
        return self.learner.inference()

    def bot(self) -> Chatting:
        return self.learner.bot()

    def seconds_to_guess(self, dialogs: Sequence[Dialog]) -> float:
        return self.learner.seconds_to_guess(dialogs)

    def _progress(self, phases: Sequence[Phase], seconds: float | None, steps: int | None) -> Iterator[Progress]:
        for step in run_phases(phases, seconds=seconds, steps=steps, agree=self._agreed):
            labeled = min(self._labeled_deck.dealt, self._labeled_deck.size)
            unlabeled = min(self._mixed_steps * self._stride, len(self._unlabeled))
            yield Progress(step.stage, step.number, step.fraction, step.losses, labeled, unlabeled)

    def _phases(self) -> list[Phase]:
        q_share = self._settings.q_share
        semi = self._settings.semi_share if self._mixes else 0.0
        most = MAX_EPOCHS * math.ceil(self._labeled_deck.size / self._stride)
        phases = [
            Phase("supervised", (1 - semi) * q_share, most, 1.0, partial(self._teach, "q")),
            Phase("supervised", (1 - semi) * (1 - q_share), most, 1.0, partial(self._teach, "p")),
            self._second_stage(semi),
        ]
        return [phase for phase in phases if phase.share > 0]

    @property
    def _mixes(self) -> bool:
        return bool(self._unlabeled) and self._settings.method != "sup-only"

    def _second_stage(self, share: float) -> Phase:
        most = MAX_SEMI_EPOCHS * math.ceil(len(self._unlabeled) / self._stride)
        if not self._mixes:
            return Phase("supervised", share, most, SEMI_RATE, self._teach_both)
        stage: Stage = "semi-st" if self._settings.method == "semi-st" else "semi-vl"
        return Phase(stage, share, most, SEMI_RATE, self._teach_mix)

    def _teach(self, role: Role, rate: float) -> Losses:
        if role == "p" and self._p_is_new:
            self.learner.begin_p()
            self._p_is_new = False
        return self._update(self.learner.supervised(role, self._labeled_deck.deal(self._batch_size)), rate)

    def _teach_both(self, rate: float) -> Losses:
        return self._teach("q", rate) | self._teach("p", rate)

    def _teach_mix(self, rate: float) -> Losses:
        """An unlabeled minibatch, and before every few a labeled one."""
        losses = self._teach_both(rate) if self._mixed_steps % REPLAY == 0 else {}
        if not self._sampled:
            self._sample_ahead()
        self._mixed_steps += 1
        return losses | self._update(self.learner.unsupervised(self._sampled.popleft()), rate)

    def _sample_ahead(self) -> None:
        """Sample, then forward: h is decoded for many steps at once, but a short run decodes little it never uses."""
        steps = max(1, min(self._mixed_steps, WIDTH // self._stride))
        hands = [self._unlabeled_deck.deal(self._batch_size) for _ in range(steps)]
        samples = iter(self.learner.sample([self._unlabeled[draw.number] for hand in hands for draw in hand]))
        self._sampled.extend([(next(samples), draw.rng) for draw in hand] for hand in hands)

    def _update(self, objective: Objective, rate: float) -> Losses:
        self._accelerator.backward(objective.loss)
        for role in objective.roles:
            self._optimizers[role].step(rate)
        return dict(objective.terms)

    def _agreed(self, done: float) -> float:
        return self._accelerator.reduce(torch.tensor(done, device=self._accelerator.device), "mean").item()
