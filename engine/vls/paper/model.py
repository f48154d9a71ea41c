"""The paper preset's model: a backbone with marks added to its vocabulary, all of which its head scores."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import torch
from torch import Tensor
from transformers import PreTrainedModel

from turnwise.engine.vls.backbone import Segment, head_of, run_packed
from turnwise.engine.vls.common.codec import Symbol
from turnwise.engine.vls.common.masking import MOST_DIALOGS
from turnwise.engine.vls.common.model import Model
from turnwise.engine.vls.paper.sequences import LEARNED, Kind, Notation
from turnwise.storage.schema import Ontology


class PaperModel(Model):
    """q_φ or p_θ in the paper preset."""

    PRESET, FORMAT = "paper", 2
    RESPONSE_DIALOGS = MOST_DIALOGS

    def __init__(self, backbone: PreTrainedModel, tokenizer: Any, origin: str) -> None:
        super().__init__(backbone.eval(), tokenizer, origin)
        self.network = backbone
        self.marks: list[Symbol] = []
        self.longest: Mapping[Kind, int] = {}  # the most tokens that decoding gives a span
        self._notation: Notation | None = None

    @property
    def embeddings(self) -> Tensor:
        return self.backbone.get_input_embeddings().get_parameter("weight")

    @property
    def head(self) -> Tensor:
        return head_of(self.backbone).get_parameter("weight")

    def notation(self, ontology: Ontology) -> Notation:
        codec = self.codec(ontology)
        if self._notation is None or self._notation.codec is not codec:
            self._notation = Notation(codec, self.tokenizer, self.marks)
        return self._notation

    @torch.no_grad()
    def add_marks(self, marks: Iterable[Symbol]) -> None:
        """Add a row for each new mark, starting from its name. This precedes any optimizer."""
        new = [mark for mark in dict.fromkeys(marks) if mark not in self.marks]
        self.marks += new
        self.backbone.resize_token_embeddings(len(self.tokenizer) + len(self.marks), mean_resizing=False)
        for row, mark in enumerate(new, len(self.embeddings) - len(new)):
            name = " ".join(filter(None, mark)).lower()
            pieces = self.tokenizer.encode(f" {name}", add_special_tokens=False)
            for table in (self.embeddings, self.head):
                table[row] = table[pieces].mean(0)
        self._notation = None

    def embed(self, tokens: Sequence[int]) -> Tensor:
        return self.backbone.get_input_embeddings()(torch.tensor(tokens, device=self.embeddings.device))

    def hidden(self, embeddings: Tensor, segments: Sequence[Segment]) -> Tensor:
        with torch.autocast(embeddings.device.type, dtype=self.autocast, enabled=self.autocast is not None):
            return run_packed(self.backbone, embeddings, segments)

    def log_probs(self, hidden: Tensor) -> Tensor:
        """[positions, vocabulary]. Never in half precision: GPT-2's logits are near −100, where bf16 steps by 0.5."""
        return (hidden.float() @ self.head.T).log_softmax(dim=1)

    def _to_json(self) -> dict[str, Any]:
        return {"marks": self.marks, "longest": self.longest}

    @classmethod
    def _from_json(cls, backbone: PreTrainedModel, tokenizer: Any, record: Mapping[str, Any]) -> Self:
        model = cls(backbone, tokenizer, record["origin"])
        model.marks = [Symbol(*mark) for mark in record["marks"]]
        model.longest = {kind: int(record["longest"][kind]) for kind in LEARNED["p"]}
        if len(tokenizer) + len(model.marks) != len(model.embeddings):
            raise ValueError("its tokenizer does not match its weights.")
        return model
