"""Training as the paper does: every weight of two pretrained models, with their dropout on."""

import copy
import random
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import torch
from torch import Tensor

from turnwise.engine.text.lexicon import Lexicon
from turnwise.engine.text.templates import Delexicaliser
from turnwise.engine.vls.backbone import freeze_feed_forward, load_pretrained
from turnwise.engine.vls.compact.long_messages import split_for_training
from turnwise.engine.vls.compact.masking import Masker
from turnwise.engine.vls.compact.model import CorpusStats
from turnwise.engine.vls.compact.shared_wording import shared_memory, shared_phrasebook
from turnwise.engine.vls.learner import Objective, Role, SampledDialog, WeightGroup
from turnwise.engine.vls.paper.bot import PaperBot
from turnwise.engine.vls.paper.inference import PaperInference, read_dialogs
from turnwise.engine.vls.paper.model import PaperModel
from turnwise.engine.vls.paper.notation import Kind, marks_of
from turnwise.engine.vls.paper.objectives import per_token, semi_st_losses, semi_vl_losses, token_losses
from turnwise.engine.vls.paper.sequences import LEARNED, Layout, Spans, labeled_spans, lay_out
from turnwise.storage.records import Dialog
from turnwise.storage.schema import Ontology
from turnwise.storage.settings import VlsSettings

MEASURED_DIALOGS = 200
SPAN_SLACK = 1.5  # a decoded span is stopped at this many times the longest in the measured dialogs
DECODING_COST = 6.0  # of a turn, beside one forward pass over it


class PaperLearner:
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
        self._labeled, self._ontology, self._settings, self._device = labeled, ontology, settings, device
        self.q, self.p, self.resumed = _starting_models(settings, resume)
        self._models: dict[Role, PaperModel] = {"q": self.q, "p": self.p}
        lexicon = Lexicon.build(ontology, labeled)
        memory = CorpusStats.of(labeled, lexicon)
        for model in (self.q, self.p):
            model.memory = memory
            model.adopt(marks_of(model.codec(ontology)))
            model.place(device, settings.precision)
            if settings.tune == "attention":
                freeze_feed_forward(model.backbone, pack=False)
        self.notation = self.q.notation(ontology)
        self._delexicaliser = Delexicaliser(lexicon, memory.cues)
        self._masker = Masker([*reversed(labeled), *unlabeled], self.notation.codec, memory.cues)
        self.p.memory = shared_memory(memory, self.notation.codec, self._masker, labeled)
        self.p.phrasebook = shared_phrasebook(self._masker.dialogs, self.notation.codec, self._masker)
        self.q.longest = self.p.longest = self._longest()

    def spans(self, dialog: Dialog) -> list[Spans]:
        return labeled_spans(dialog, self.notation, self._delexicaliser, self._masker)

    def layout(self, turns: Sequence[Spans], role: Role) -> Layout:
        return lay_out(turns, role, self.notation)

    def weights(self, role: Role) -> list[WeightGroup]:
        return [WeightGroup([each for each in self._models[role].backbone.parameters() if each.requires_grad], 1.0)]

    def begin_p(self) -> None:
        """p_θ starts from the pretrained model, as q_φ does."""

    def supervised(self, role: Role, draws: Sequence[SampledDialog]) -> Objective:
        rows = []
        for number, rng in draws:
            with self._dropout(rng):
                latent, response = token_losses(
                    self._models[role], self.layout(self.spans(self._labeled[number]), role)
                )
            terms = {"q": latent} if role == "q" else {"p latent": latent, "p response": response}
            rows.append((per_token(latent, response), {name: per_token(losses) for name, losses in terms.items()}))
        return _averaged(rows, (role,))

    def sample(self, dialogs: Sequence[Dialog], *, spare: float | None = None) -> list[list[Spans]]:
        role: Role = "p" if self._settings.method == "semi-st" else "q"
        short = [split_for_training(dialog, self.notation.codec) for dialog in dialogs]
        read = read_dialogs(self._models[role], role, short, self._ontology, follow_labels=False, masker=self._masker)
        return [[spans for _, spans in turns] for turns in read]

    def unsupervised(self, samples: Sequence[tuple[list[Spans], random.Random]]) -> Objective:
        self_training, rows = self._settings.method == "semi-st", []
        for turns, rng in samples:
            with self._dropout(rng):
                rows.append(self._semi_st(turns) if self_training else self._semi_vl(turns))
        return _averaged(rows, ("p",) if self_training else ("q", "p"))

    @torch.no_grad()
    def seconds_to_guess(self, dialogs: Sequence[Dialog]) -> float:
        turns = self.spans(self._labeled[0])[:3]
        for _ in range(2):  # the first pass also pays for warming up
            started = time.monotonic()
            per_token(*token_losses(self.q, self.layout(turns, "q"))).item()
        return DECODING_COST * (time.monotonic() - started) / len(turns) * sum(len(d.turns) for d in dialogs)

    def save(self, folder: Path, *, exact: bool = False) -> None:
        for role, model in self._models.items():
            model.save(folder / role, exact=exact)

    def inference(self) -> PaperInference:
        return PaperInference(self.q)

    def bot(self) -> PaperBot:
        return PaperBot(self.p)

    def _semi_vl(self, turns: Sequence[Spans]) -> tuple[Tensor, dict[str, Tensor]]:
        layouts = self.layout(turns, "q"), self.layout(turns, "p")
        response, kl = semi_vl_losses(self.q, self.p, *layouts, pull=self._settings.kl_pull)
        return response + self._settings.kl_weight * kl, {"unlabeled response": response, "kl": kl}

    def _semi_st(self, turns: Sequence[Spans]) -> tuple[Tensor, dict[str, Tensor]]:
        variant = self._settings.self_training
        response, joint = semi_st_losses(self.p, self.layout(turns, "p"), through=variant.endswith("stt"))
        return joint if variant.startswith("joint") else response, {"unlabeled response": response}

    @contextmanager
    def _dropout(self, rng: random.Random) -> Iterator[None]:
        """Masks come from the dialog's own chance, so that its loss is the same in any batch and any process."""
        with torch.random.fork_rng(devices=[self._device] if self._device.type == "cuda" else []):
            torch.manual_seed(rng.getrandbits(63))
            try:
                for model in (self.q, self.p):
                    model.backbone.train()
                yield
            finally:
                for model in (self.q, self.p):
                    model.backbone.eval()

    def _longest(self) -> dict[Kind, int]:
        """With no grammar, a model that has not learned to stop must be stopped."""
        turns = [turn for dialog in self._labeled[:MEASURED_DIALOGS] for turn in self.spans(dialog)]
        longest = {kind: max(len(turn.tokens[kind]) for turn in turns) for kind in LEARNED["p"]}
        return {kind: min(int(SPAN_SLACK * most), self.notation.codec.window // 2) for kind, most in longest.items()}


def _averaged(rows: Sequence[tuple[Tensor, dict[str, Tensor]]], roles: tuple[Role, ...]) -> Objective:
    """The mean over dialogs of each one's loss and terms."""
    terms = {name: sum(each[name].item() for _, each in rows) / len(rows) for name in rows[0][1]}
    return Objective(torch.stack([loss for loss, _ in rows]).mean(), terms, roles)


def _starting_models(settings: VlsSettings, resume: Path | None) -> tuple[PaperModel, PaperModel, bool]:
    origin = f"{settings.backbone}, layers={settings.layers}"
    if resume is not None and (q := PaperModel.load(resume / "q")).origin == origin:
        return q, PaperModel.load(resume / "p"), True
    backbone, tokenizer = load_pretrained(settings.backbone, layers=settings.layers, dropout=True)
    return PaperModel(backbone, tokenizer, origin), PaperModel(copy.deepcopy(backbone), tokenizer, origin), False
