"""Running the pretrained encoder: cutting texts into windows, batching those by length, and pooling."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize
from transformers import AutoModel, AutoTokenizer, PreTrainedModel
from transformers.utils import logging

# A window's tokens, with the special ones. The default encoders were trained on no more.
WINDOW = 128
# A token of a long text is read with at least this many others on each side.
CONTEXT = 16
BATCH_TOKENS = 1024


@dataclass(frozen=True)
class Window:
    """A stretch of one text's tokens. A long text's windows overlap, and each token is owned by exactly one."""

    text: int  # its text's position in the list
    ids: list[int]  # with the special tokens
    own: slice  # of `ids`
    offsets: list[tuple[int, int]]  # of the tokens that it owns, in characters


def load_pretrained(folder: Path) -> tuple[PreTrainedModel, Any]:
    """A new copy of the model, in fp32 and free to be trained, and its tokenizer."""
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    model = AutoModel.from_pretrained(folder, dtype=torch.float32, use_safetensors=True, local_files_only=True)
    return model, AutoTokenizer.from_pretrained(folder, local_files_only=True)


def windows(tokenizer: Any, texts: Sequence[str]) -> list[Window]:
    """The texts' windows, in order. Every text has at least one."""
    if not texts:
        return []
    # A customer may type "[SEP]", which is then only text.
    encoded = tokenizer(list(texts), return_offsets_mapping=True, split_special_tokens=True, verbose=False)
    wrapped = tokenizer("a", return_special_tokens_mask=True)["special_tokens_mask"]
    lead, trail = wrapped.index(0), wrapped[::-1].index(0)
    room, found = WINDOW - lead - trail, []
    for number, (ids, offsets) in enumerate(zip(encoded["input_ids"], encoded["offset_mapping"], strict=True)):
        last, owned = len(ids) - trail, lead
        while True:
            start = max(lead, owned - CONTEXT)
            end = min(last, start + room)
            until = end if end == last else end - CONTEXT
            own = slice(lead + owned - start, lead + until - start)
            found.append(Window(number, ids[:lead] + ids[start:end] + ids[last:], own, offsets[owned:until]))
            if (owned := until) == last:
                break
    return found


class Transformer:
    """A pretrained encoder that is set up for quick reading, and cannot be trained."""

    def __init__(self, folder: Path) -> None:
        self._model, self._tokenizer = load_pretrained(folder)
        self._model.eval().requires_grad_(False)
        self.width: int = self._model.config.hidden_size
        pooling = folder / "1_Pooling" / "config.json"
        self._pools_first = pooling.exists() and json.loads(pooling.read_bytes()).get("pooling_mode_cls_token")

    def sentences(self, texts: Sequence[str]) -> np.ndarray:
        """A unit vector for each text, pooled over all its windows."""
        sums = torch.zeros(len(texts), self.width)
        for batch, states in self._read(windows(self._tokenizer, texts)):
            pooled = states[:, 0] * states.shape[1] if self._pools_first else states.sum(dim=1)
            sums.index_add_(0, torch.tensor([window.text for window in batch]), pooled)
        return normalize(sums).numpy()

    def tokens(self, texts: Sequence[str]) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each text's token vectors and their offsets."""
        cut = windows(self._tokenizer, texts)
        read = {
            id(window): rows[window.own].numpy()
            for batch, states in self._read(cut)
            for window, rows in zip(batch, states, strict=True)
        }
        vectors: list[list[np.ndarray]] = [[] for _ in texts]
        offsets: list[list[tuple[int, int]]] = [[] for _ in texts]
        for window in cut:
            vectors[window.text].append(read[id(window)])
            offsets[window.text] += window.offsets
        return [
            (np.concatenate(parts), np.array(places, int).reshape(-1, 2))
            for parts, places in zip(vectors, offsets, strict=True)
        ]

    def _read(self, cut: Sequence[Window]) -> Iterator[tuple[list[Window], Tensor]]:
        """Batches of windows of one length, which need no padding, with their states [windows, length, width]."""
        by_length: dict[int, list[Window]] = {}
        for window in cut:
            by_length.setdefault(len(window.ids), []).append(window)
        for length, alike in by_length.items():
            for start in range(0, len(alike), size := BATCH_TOKENS // length):
                batch = alike[start : start + size]
                yield batch, self._model(torch.tensor([window.ids for window in batch])).last_hidden_state


@lru_cache(maxsize=1)
def frozen_transformer(folder: Path, version: str) -> Transformer:
    """The one copy that a process's models share. `version` changes with the weights."""
    return Transformer(folder)
