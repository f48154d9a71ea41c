"""Training VLS-GPT: supervised first, then on the labeled and unlabeled mix.

The loop yields a record after every step. Logging, saving and cancelling belong to its caller.
"""

import copy
import math
import random
import statistics
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count, islice
from pathlib import Path
from typing import TypeVar

import torch
from torch import Tensor

from turnwise.engine.text.lexicon import Lexicon, count_values
from turnwise.engine.text.templates import Delexicaliser, learn_cues
from turnwise.engine.vls.backbone import load_pretrained
from turnwise.engine.vls.bot import Bot
from turnwise.engine.vls.decoding import WIDTH, run_all
from turnwise.engine.vls.inference import Inference, read_dialog
from turnwise.engine.vls.lessons import Lesson, turns_that_fit
from turnwise.engine.vls.model import Memory, Model
from turnwise.engine.vls.network import Network
from turnwise.engine.vls.objectives import Batch, latent_loss, response_loss, semi_st_loss, semi_vl_losses
from turnwise.engine.vls.optimizing import Optimizer
from turnwise.engine.vls.ranks import join_ranks
from turnwise.engine.vls.schedule import Losses, Phase, Stage, run_phases
from turnwise.engine.vls.tape import Role, Tape
from turnwise.storage.errors import NotReady
from turnwise.storage.records import Dialog
from turnwise.storage.schema import Ontology
from turnwise.storage.settings import VlsSettings

Q_SHARE = 0.68  # of the supervised stage: proposals are what annotators wait for
CHAT_FIRST_Q_SHARE = 0.2
MAX_EPOCHS = 12
MAX_SEMI_EPOCHS = 4
SEMI_RATE = 0.2  # the second stage's learning rate, beside the first's
GPU_BATCH = 4
CUE_DIALOGS = 1_000
DECODING_COST = 0.5  # of a token, beside training on it

T = TypeVar("T")


@dataclass(frozen=True)
class Progress:
    stage: Stage
    step: int
    fraction: float  # of the whole run
    losses: Mapping[str, float]
    labeled_seen: int  # distinct dialogs, in this process
    unlabeled_seen: int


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
        """A checkpoint to `resume` is passed over if it started from another backbone than the settings name.

        `chat_first` is for a run too short to teach both models well: it is all supervised, and mostly p_θ's.
        """
        if not labeled:
            raise NotReady("VLS-GPT has no labeled training dialogs to learn from. Label or import some first.")
        self._labeled = labeled
        self._unlabeled = [dialog.without_labels() for dialog in unlabeled if dialog.origin != "chat"]
        self._settings = replace(settings, method="sup-only") if chat_first else settings
        self._q_share = CHAT_FIRST_Q_SHARE if chat_first else Q_SHARE
        self._accelerator = join_ranks()
        self._batch_size = settings.batch_size or (GPU_BATCH if self._accelerator.device.type == "cuda" else 1)
        self._seed = seed
        self._rng = random.Random(f"{seed}/{self._accelerator.process_index}")
        torch.manual_seed(seed)

        self.q, self.p, self.resumed = _starting_models(settings, resume)
        counts = count_values(labeled)
        acts = tuple(sorted({act.key for dialog in labeled for turn in dialog.turns for act in turn.acts or ()}))
        cues = learn_cues(labeled[:CUE_DIALOGS], Lexicon(ontology, counts))
        for model in (self.p, self.q):
            model.memory = Memory(counts, acts, cues)
            self._codec = model.place(self._accelerator.device, settings.precision).codec(ontology)
        self._delexicaliser = Delexicaliser(self._codec.lexicon, cues)
        self._optimizers = {
            model: Optimizer(model.network, self._accelerator, settings.learning_rate) for model in (self.q, self.p)
        }
        self._lessons: dict[int, Lesson] = {}
        self._labeled_order = self._shuffled(range(len(labeled)))
        self._guessed = self._sample_lessons("q" if settings.method == "semi-vl" else "p")
        self._unlabeled_seen = 0
        self._p_is_new = not self.resumed
        self._timings: deque[float] = deque(maxlen=50)  # seconds a token, in recent steps of q_φ

    def run(self, *, seconds: float | None = None, steps: int | None = None) -> Iterator[Progress]:
        """Train for `seconds`, or for `steps`, which is repeatable. With neither, until more would only memorise."""
        for step in run_phases(self._phases(), seconds=seconds, steps=steps, agree=self._agreed):
            seen = min(self._unlabeled_seen, len(self._unlabeled))
            yield Progress(step.stage, step.number, step.fraction, step.losses, len(self._lessons), seen)

    def save(self, folder: Path) -> None:
        self.q.save(folder / "q")
        self.p.save(folder / "p")

    def inference(self) -> Inference:
        return Inference(self.q)

    def bot(self) -> Bot:
        return Bot(self.p)

    def seconds_to_guess(self, dialogs: Sequence[Dialog]) -> float:
        """About how long q_φ would take to decode these, going by the speed of training so far."""
        if not self._timings:
            tape = self._lesson(0).excerpt(self._codec).tape(self._codec, "q")
            for _ in range(2):  # the first pass also pays for warming up
                started = time.monotonic()
                with torch.no_grad():
                    Batch([tape]).hidden(self.q.network).sum().item()
            self._timings.append(3 * (time.monotonic() - started) / len(tape.tokens))
        texts = (self._codec.clip(text) for d in dialogs for turn in d.turns for text in (turn.user, turn.system))
        tokens = sum(len(text.encode()) / 3.5 + 5 for text in texts)
        return DECODING_COST * statistics.median(self._timings) * tokens

    def _phases(self) -> list[Phase]:
        method = self._settings.method
        semi = self._settings.semi_share if self._unlabeled and method != "sup-only" else 0.0
        stride = self._batch_size * self._accelerator.num_processes
        most = MAX_EPOCHS * math.ceil(len(self._labeled) / stride)
        most_semi = MAX_SEMI_EPOCHS * math.ceil(len(self._unlabeled) / stride)
        phases = [
            Phase("supervised", (1 - semi) * self._q_share, most, 1.0, self._teach_q),
            Phase("supervised", (1 - semi) * (1 - self._q_share), most, 1.0, self._teach_p),
            Phase("semi-st" if method == "semi-st" else "semi-vl", semi, most_semi, SEMI_RATE, self._teach_mix),
        ]
        return [phase for phase in phases if phase.share > 0]

    def _teach_q(self, rate: float) -> Losses:
        started = time.monotonic()
        batch = self._labeled_batch("q")
        loss = latent_loss(self.q.network, batch, batch.hidden(self.q.network))
        self._update(loss, rate, self.q)
        self._timings.append((time.monotonic() - started) / batch.offsets[-1])
        return {"q": loss.item()}

    def _teach_p(self, rate: float) -> Losses:
        if self._p_is_new:
            # p_θ has q_φ's tracking to learn and replies besides, so it starts where q_φ has got to.
            self.p.network.load_state_dict(self.q.network.state_dict())
            self._p_is_new = False
        batch = self._labeled_batch("p")
        hidden = batch.hidden(self.p.network)
        latent, response = latent_loss(self.p.network, batch, hidden), response_loss(self.p, batch, hidden)
        self._update(response + 0.5 * latent, rate, self.p)
        return {"p latent": latent.item(), "p response": response.item()}

    def _teach_mix(self, rate: float) -> Losses:
        """A labeled minibatch, then an unlabeled one."""
        losses = self._teach_q(rate) | self._teach_p(rate)
        lessons = list(islice(self._guessed, self._batch_size))
        self._unlabeled_seen += self._batch_size * self._accelerator.num_processes
        p_batch = self._batch(lessons, "p")
        if self._settings.method == "semi-st":
            response = semi_st_loss(self.p, p_batch)
            self._update(response, rate, self.p)
            return losses | {"unlabeled response": response.item()}
        response, kl = semi_vl_losses(self.q, self.p, self._batch(lessons, "q"), p_batch, pull=self._settings.kl_pull)
        self._update(response + self._settings.kl_weight * kl, rate, self.q, self.p)
        return losses | {"unlabeled response": response.item(), "kl": kl.item()}

    def _update(self, loss: Tensor, rate: float, *models: Model) -> None:
        self._accelerator.backward(loss)
        for model in models:
            self._optimizers[model].step(rate)

    def _labeled_batch(self, role: Role) -> Batch:
        numbers = islice(self._labeled_order, self._batch_size)
        excerpts = (self._lesson(number).excerpt(self._codec, self._rng) for number in numbers)
        return self._batch([excerpt.varied(self._rng) for excerpt in excerpts], role)

    def _batch(self, lessons: Sequence[Lesson], role: Role) -> Batch:
        tapes = [lesson.tape(self._codec, role) for lesson in lessons]
        self.p.reply_tokens |= {tape.tokens[at]: None for tape in tapes for at in tape.reply_positions}
        return Batch(tapes)

    def _lesson(self, number: int) -> Lesson:
        if number not in self._lessons:
            self._lessons[number] = Lesson.labeled(
                self._labeled[number], self._codec, self._delexicaliser, counted=True
            )
        return self._lessons[number]

    def _sample_lessons(self, role: Role) -> Iterator[Lesson]:
        """Sample, then forward: h is decoded for many dialogs at once, without gradients, ahead of their steps."""
        order = self._shuffled(self._unlabeled)
        network = (self.q if role == "q" else self.p).network
        template = self._delexicaliser.template if role == "p" else str
        size = self._batch_size
        while True:
            dialogs = [self._opening(dialog) for dialog in islice(order, size)]
            readings = (
                read_dialog(Tape(self._codec, role), d, follow_labels=False, template=template) for d in dialogs
            )
            for dialog, guesses in zip(dialogs, run_all(network, readings), strict=True):
                yield Lesson.guessed(dialog, guesses, self._codec, self._delexicaliser)
            size = max(self._batch_size, min(2 * size, WIDTH // 2))  # a short run should not decode what it never uses

    def _opening(self, dialog: Dialog) -> Dialog:
        fit = turns_that_fit(self._codec, ((turn.user, turn.system) for turn in dialog.turns))
        return replace(dialog, turns=dialog.turns[:fit])

    def _shuffled(self, items: Sequence[T]) -> Iterator[T]:
        """Epoch after epoch. Processes shuffle alike and deal the items out, so none runs dry before another."""
        rng = random.Random(self._seed)
        epochs = (item for _ in count() for item in rng.sample(items, len(items)))
        return islice(epochs, self._accelerator.process_index, None, self._accelerator.num_processes)

    def _agreed(self, done: float) -> float:
        return self._accelerator.reduce(torch.tensor(done, device=self._accelerator.device), "mean").item()


def _starting_models(settings: VlsSettings, resume: Path | None) -> tuple[Model, Model, bool]:
    origin = f"{settings.backbone}, layers={settings.layers}"
    if resume is not None and (q := Model.load(resume / "q")).origin == origin:
        return q, Model.load(resume / "p"), True
    backbone, tokenizer = load_pretrained(settings.backbone, layers=settings.layers)
    words = backbone.get_input_embeddings()
    twin = copy.deepcopy(backbone, memo={id(words): words})  # frozen, so one copy serves both
    q, p = (Model(Network(each, tokenizer), origin, Memory()) for each in (backbone, twin))
    return q, p, False
