"""The default preset, which learns in minutes on a CPU: short sequences, a grammar and a small head."""

import copy
import hashlib
import random
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch
from accelerate.utils import gather_object

from turnwise.engine.sdm.model import Sdm
from turnwise.engine.text.lexicon import Lexicon
from turnwise.engine.vls.backbone import freeze_feed_forward, load_pretrained
from turnwise.engine.vls.compact.bot import Bot
from turnwise.engine.vls.compact.decoding import run_all
from turnwise.engine.vls.compact.examples import TrainingExample, turns_that_fit
from turnwise.engine.vls.compact.inference import Inference, read_dialog
from turnwise.engine.vls.compact.long_messages import split_for_training
from turnwise.engine.vls.compact.masking import Masker
from turnwise.engine.vls.compact.model import CorpusStats, Model
from turnwise.engine.vls.compact.network import Network
from turnwise.engine.vls.compact.objectives import Batch, latent_loss, response_loss, semi_st_losses, semi_vl_losses
from turnwise.engine.vls.compact.response_retrieval import ResponseIndex
from turnwise.engine.vls.compact.sequence import SequenceBuilder
from turnwise.engine.vls.compact.shared_wording import PHRASEBOOK_DIALOGS, shared_memory, shared_phrasebook
from turnwise.engine.vls.learner import Objective, Role, SampledDialog, WeightGroup, has_replies
from turnwise.storage.records import Dialog, State, TurnHypotheses, changes_between
from turnwise.storage.schema import Ontology
from turnwise.storage.settings import VlsSettings

# Correcting q_φ's samples of h with an SDM, as the page corrects its proposals.
#
# Semi-VL alone gives q_φ nothing to learn from but p_θ, which after minutes of training knows less than it does.
# SDM learns from the same labels, more from each, and makes other mistakes.

MOST_DIALOGS = 200  # bounds the fit where no clock does


class PseudoLabelCorrector:
    def __init__(self, labeled: Sequence[Dialog], ontology: Ontology, *, seconds: float | None) -> None:
        """The served SDM will not do: it has seen the held share, so q_φ would learn from its own judges."""
        self._sdm, self._ontology = Sdm.fit(labeled[-MOST_DIALOGS:], ontology, seconds=seconds), ontology

    def correct(self, dialog: Dialog, guesses: Sequence[TurnHypotheses]) -> list[TurnHypotheses]:
        corrected = []
        state: State = {}
        proposals = self._sdm.propose(dialog, self._ontology, guesses=guesses, follow_labels=False)
        for guess, proposal in zip(guesses, proposals, strict=True):
            changes, state = changes_between(state, proposal.state), proposal.state
            corrected.append(replace(guess, changes=changes, acts=tuple(act.key for act in proposal.acts)))
        return corrected


PART_RATE = 10.0  # symbols' vectors start from next to nothing, and need longer strides than pretrained weights
ATTENTION_RATE = 2.0  # a third of the weights must do all the moving
LATENT_WEIGHT = 0.5  # of p_θ's loss on h, beside its loss on the answer
DECODING_COST = 1.5  # of a token, beside one forward pass over it


class CompactLearner:
    def __init__(
        self,
        labeled: Sequence[Dialog],
        ontology: Ontology,
        settings: VlsSettings,
        *,
        device: torch.device,
        resume: Path | None = None,
        unlabeled: Sequence[Dialog] = (),
    ) -> None:
        """A checkpoint to `resume` is passed over if it started from another backbone than the settings name."""
        self._labeled, self._settings = labeled, settings
        self.q, self.p, self.resumed = _starting_models(settings, resume)
        memory = CorpusStats.of(labeled, Lexicon.build(ontology, labeled))
        for model in (self.p, self.q):
            model.place(device, settings.precision)
            if settings.tune == "attention":
                freeze_feed_forward(model.network.backbone, pack=device.type == "cpu" and not model.network.autocast)
        self.q.memory = memory
        self._codec = self.q.codec(ontology)
        self._masker = Masker([*reversed(labeled), *unlabeled], self._codec, memory.cues)
        self._trains_p = has_replies(labeled)
        self._guide: PseudoLabelCorrector | None = None
        if not self.p.memory.masked:
            self.p.reply_tokens, self.p.phrasebook = {}, ResponseIndex()
        self.p.memory = shared_memory(memory, self._codec, self._masker, labeled)
        self._p_codec = self.p.codec(ontology)
        # Answers that were templated by other labels or tables could hold what is now a value, or was deleted.
        basis = _digest(labeled, ontology)
        if self.p.phrasebook.basis != basis:
            self.p.phrasebook = shared_phrasebook(labeled[-PHRASEBOOK_DIALOGS:], self._codec, self._masker, basis=basis)

    def weights(self, role: Role) -> list[WeightGroup]:
        network = self._model(role).network
        pretrained = [weight for weight in network.backbone.parameters() if weight.requires_grad]
        parts = [network.inputs, network.outputs, network.probes]
        rate = ATTENTION_RATE if self._settings.tune == "attention" else 1.0
        return [WeightGroup(pretrained, rate), WeightGroup(parts, rate * PART_RATE)]

    def begin_p(self) -> None:
        """p_θ has q_φ's tracking to learn and replies besides, so it starts where q_φ has got to."""
        self.p.network.load_state_dict(self.q.network.state_dict())

    def supervised(self, role: Role, draws: Sequence[SampledDialog]) -> Objective:
        lessons = [self._lesson(number).excerpt(self._codec, rng).varied(rng) for number, rng in draws]
        self._note_answers(lessons)
        batch = self._batch(lessons, role)
        network = self._model(role).network
        hidden = batch.hidden(network)
        latent = latent_loss(network, batch, hidden)
        if role == "q":
            return Objective(latent, {"q": latent.item()}, ("q",))
        response = response_loss(self.p, batch, hidden)
        terms = {"p latent": latent.item(), "p response": response.item()}
        return Objective(response + LATENT_WEIGHT * latent, terms, ("p",))

    def sample(self, dialogs: Sequence[Dialog], *, spare: float | None = None) -> list[TrainingExample]:
        role: Role = "p" if self._settings.method == "semi-st" else "q"
        openings = [self._opening(dialog) for dialog in dialogs]
        templates = [self._masker.templates(dialog) for dialog in openings]
        codec = self._codec if role == "q" else self._p_codec
        readings = (
            read_dialog(SequenceBuilder(codec, role), dialog, follow_labels=False, templates=replies)
            for dialog, replies in zip(openings, templates, strict=True)
        )
        guessed = run_all(self._model(role).network, readings)
        if role == "q" and self._settings.guide_weight:
            self._guide = self._guide or PseudoLabelCorrector(
                self._labeled, self._codec.lexicon.ontology, seconds=spare
            )
            guessed = list(map(self._guide.correct, openings, guessed))
        return [TrainingExample.guessed(*each, self._codec) for each in zip(openings, guessed, templates, strict=True)]

    def unsupervised(self, samples: Sequence[tuple[TrainingExample, random.Random]]) -> Objective:
        lessons, settings = [lesson.varied(rng) for lesson, rng in samples], self._settings
        if not self._trains_p:
            batch = self._batch(lessons, "q")
            latent = latent_loss(self.q.network, batch, batch.hidden(self.q.network))
            return Objective(settings.guide_weight * latent, {"unlabeled q": latent.item()}, ("q",))
        p_batch = self._batch(lessons, "p")
        if settings.method == "semi-st":
            response, latent = semi_st_losses(self.p, p_batch, through=settings.self_training.endswith("stt"))
            loss = response + LATENT_WEIGHT * latent if settings.self_training.startswith("joint") else response
            return Objective(loss, {"unlabeled response": response.item()}, ("p",))
        self._note_answers(lessons)  # not under Semi-ST, whose acts were chosen without seeing the answer
        losses = semi_vl_losses(self.q, self.p, self._batch(lessons, "q"), p_batch, pull=settings.kl_pull)
        guided = losses.q_latent + LATENT_WEIGHT * losses.p_latent
        loss = losses.response + settings.kl_weight * losses.kl + settings.guide_weight * guided
        return Objective(loss, {"unlabeled response": losses.response.item(), "kl": losses.kl.item()}, ("q", "p"))

    @torch.no_grad()
    def seconds_to_guess(self, dialogs: Sequence[Dialog]) -> float:
        tape = self._lesson(0).excerpt(self._codec).tape(self._codec, "q")
        for _ in range(2):  # the first pass also pays for warming up
            started = time.monotonic()
            Batch([tape]).hidden(self.q.network).sum().item()
        pace = (time.monotonic() - started) / len(tape.tokens)
        texts = (text for d in dialogs for turn in d.turns for text in (turn.user, turn.system))
        return DECODING_COST * pace * sum(len(text.encode()) / 3.5 + 5 for text in texts)

    def save(self, folder: Path, *, exact: bool = False) -> None:
        self.q.save(folder / "q", exact=exact)
        self.p.save(folder / "p", exact=exact)

    def inference(self) -> Inference:
        return Inference(self.q)

    def bot(self) -> Bot:
        return Bot(self.p)

    def _model(self, role: Role) -> Model:
        return self.q if role == "q" else self.p

    def _lesson(self, number: int) -> TrainingExample:
        """Made anew each time, which costs a hundredth of a step, so that memory does not grow with the labels."""
        return TrainingExample.labeled(self._labeled[number], self._codec, self._masker, counted=True)

    def _batch(self, lessons: Sequence[TrainingExample], role: Role) -> Batch:
        if role == "q":
            return Batch([lesson.tape(self._codec, role) for lesson in lessons])
        # p_θ knows only the shared values, in training as in a chat.
        tapes = [replace(lesson, lexicon=self._p_codec.lexicon).tape(self._p_codec, role) for lesson in lessons]
        used = [tape.tokens[at] for tape in tapes for at in tape.reply_positions]
        self.p.reply_tokens |= dict.fromkeys(gather_object(used))  # every process must have the same vocabulary
        return Batch(tapes)

    def _note_answers(self, lessons: Sequence[TrainingExample]) -> None:
        turns = (turn for lesson in lessons for turn in lesson.turns if turn.teaches_reply)
        self.p.phrasebook.add(gather_object([self._masker.sayable(turn.acts or (), turn.template) for turn in turns]))

    def _opening(self, dialog: Dialog) -> Dialog:
        dialog = split_for_training(dialog, self._codec)
        fit = turns_that_fit(self._codec, ((turn.user, turn.system) for turn in dialog.turns))
        return replace(dialog, turns=dialog.turns[:fit])


def _digest(labeled: Sequence[Dialog], ontology: Ontology) -> str:
    digest = hashlib.sha256(ascii(ontology.tables).encode())
    for dialog in labeled:
        digest.update(ascii([(turn.system, turn.state, turn.acts) for turn in dialog.turns]).encode())
    return digest.hexdigest()


def _starting_models(settings: VlsSettings, resume: Path | None) -> tuple[Model, Model, bool]:
    origin = f"{settings.backbone}, layers={settings.layers}"
    if resume is not None and (q := Model.load(resume / "q")).origin == origin:
        return q, Model.load(resume / "p"), True
    backbone, tokenizer = load_pretrained(settings.backbone, layers=settings.layers)
    words = backbone.get_input_embeddings()
    twin = copy.deepcopy(backbone, memo={id(words): words})  # frozen, so one copy serves both
    q, p = (Model(Network(each, tokenizer), origin, CorpusStats()) for each in (backbone, twin))
    return q, p, False
