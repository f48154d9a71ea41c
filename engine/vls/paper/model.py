"""One of the two models: a backbone with marks added to its vocabulary, all of which its tied head scores."""

import threading
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import PreTrainedModel

from turnwise.engine.vls.backbone import Segment, run_packed
from turnwise.engine.vls.compact.codec import Codec
from turnwise.engine.vls.compact.model import CorpusStats
from turnwise.engine.vls.compact.response_retrieval import ResponseIndex
from turnwise.engine.vls.compact.tokens import Symbol
from turnwise.engine.vls.hardware import autocast_dtype, best_device
from turnwise.engine.vls.paper.notation import Kind, Notation
from turnwise.engine.vls.paper.sequences import LEARNED
from turnwise.engine.vls.serialization import blank_backbone, read_weights, reading, write_model
from turnwise.storage.schema import Ontology

FORMAT = 2


class PaperModel:
    def __init__(self, backbone: PreTrainedModel, tokenizer: Any, origin: str) -> None:
        self.backbone, self.tokenizer, self.origin = backbone.eval(), tokenizer, origin
        self.marks: list[Symbol] = []
        self.memory = CorpusStats()
        self.phrasebook = ResponseIndex()
        self.longest: Mapping[Kind, int] = {}  # the most tokens that decoding gives a span
        self.lock = threading.RLock()  # for the caches of the notation and its lexicon
        self._dtype: torch.dtype | None = None
        self._notation: tuple[CorpusStats, Ontology, Notation] | None = None  # with what it was made from

    @property
    def embeddings(self) -> Tensor:
        return self.backbone.get_input_embeddings().get_parameter("weight")

    def place(self, device: torch.device, precision: str) -> "PaperModel":
        self.backbone.to(device)
        self._dtype = autocast_dtype(precision, device)
        return self

    def codec(self, ontology: Ontology) -> Codec:
        return self.memory.codec(self.tokenizer, ontology, positions=self.backbone.config.max_position_embeddings)

    def notation(self, ontology: Ontology) -> Notation:
        if self._notation is None or self._notation[0] is not self.memory or self._notation[1] != ontology:
            self._notation = self.memory, ontology, Notation(self.codec(ontology), self.tokenizer, self.marks)
        return self._notation[2]

    @torch.no_grad()
    def adopt(self, marks: Iterable[Symbol]) -> None:
        """Add a row for each new mark, starting from its name. This precedes any optimizer."""
        new = [mark for mark in dict.fromkeys(marks) if mark not in self.marks]
        self.marks += new
        self.backbone.resize_token_embeddings(len(self.tokenizer) + len(self.marks), mean_resizing=False)
        for row, mark in enumerate(new, len(self.embeddings) - len(new)):
            name = " ".join(filter(None, mark)).lower()
            self.embeddings[row] = self.embeddings[self.tokenizer.encode(f" {name}", add_special_tokens=False)].mean(0)
        self._notation = None

    def embed(self, tokens: Sequence[int]) -> Tensor:
        return self.backbone.get_input_embeddings()(torch.tensor(tokens, device=self.embeddings.device))

    def hidden(self, embeddings: Tensor, segments: Sequence[Segment]) -> Tensor:
        with torch.autocast(embeddings.device.type, dtype=self._dtype, enabled=self._dtype is not None):
            return run_packed(self.backbone, embeddings, segments)

    def log_probs(self, hidden: Tensor) -> Tensor:
        """[positions, vocabulary]. Never in half precision: GPT-2's logits are near −100, where bf16 steps by 0.5."""
        return (hidden.float() @ self.embeddings.T).log_softmax(dim=1)

    def save(self, folder: Path, *, exact: bool) -> None:
        memory = self.memory.to_json() | self.phrasebook.to_json()
        own = {"preset": "paper", "format": FORMAT, "origin": self.origin, "marks": self.marks, "longest": self.longest}
        write_model(folder, self.backbone, self.backbone.config, self.tokenizer, own | memory, exact=exact)

    @classmethod
    def load(cls, folder: Path, *, precision: str = "auto") -> "PaperModel":
        with reading(folder, newest=FORMAT) as own:
            model = cls(*blank_backbone(folder), own["origin"])
            read_weights(folder, model.backbone)
            model.marks = [Symbol(*mark) for mark in own["marks"]]
            model.longest = {kind: int(own["longest"][kind]) for kind in LEARNED["p"]}
            model.memory, model.phrasebook = CorpusStats.from_json(own), ResponseIndex.from_json(own)
            if len(model.tokenizer) + len(model.marks) != len(model.embeddings):
                raise ValueError("its tokenizer does not match its weights.")
        return model.place(best_device(), precision)
