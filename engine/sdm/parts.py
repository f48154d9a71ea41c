"""What a fitted SDM consists of, and its two files: names and weights as JSON, arrays as safetensors."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file
from scipy import sparse

from turnwise.engine.sdm.crf import Weights
from turnwise.engine.sdm.ridge import Ridge
from turnwise.engine.sdm.spans import SpanFinder
from turnwise.engine.text.lexicon import Counts, counts_from_json, counts_to_json
from turnwise.storage.errors import TurnwiseError
from turnwise.storage.records import ActKey

# Weights are stored by feature name, so this rises whenever a feature changes its meaning.
FORMAT = 1
NAMES, ARRAYS = "sdm.json", "sdm.safetensors"
CRFS = ("focus", "tracker", "tagger", "fusion")


@dataclass(frozen=True)
class Parts:
    counts: Counts
    acts: Sequence[ActKey]
    spans: SpanFinder
    state_cues: Ridge
    act_cues: Ridge
    focus: Weights
    tracker: Weights
    tagger: Weights
    fusion: Weights


def save_parts(parts: Parts, folder: Path) -> None:
    names: dict[str, Any] = {
        "format": FORMAT,
        "counts": counts_to_json(parts.counts),
        "acts": parts.acts,
        "spans": {"names": parts.spans.names, "literal": parts.spans.literal, "terms": parts.spans.terms},
        **{name: getattr(parts, name) for name in CRFS},
    }
    arrays = {"spans": parts.spans.weights}
    for name, ridge in (("state_cues", parts.state_cues), ("act_cues", parts.act_cues)):
        names[name] = {"terms": ridge.terms, "targets": ridge.targets}
        arrays |= {f"{name}.rarity": ridge.rarity, f"{name}.alpha": ridge.alpha}
        arrays |= {f"{name}.{piece}": getattr(ridge.samples, piece) for piece in ("data", "indices", "indptr")}
    folder.mkdir(parents=True, exist_ok=True)
    save_file({name: np.ascontiguousarray(array) for name, array in arrays.items()}, folder / ARRAYS)
    (folder / NAMES).write_text(json.dumps(names), encoding="utf-8")


def load_parts(folder: Path) -> Parts:
    try:
        names = json.loads((folder / NAMES).read_text(encoding="utf-8"))
        if names["format"] != FORMAT:
            raise ValueError(f"it has format {names['format']}, and this version of Turnwise reads {FORMAT}")
        arrays = load_file(folder / ARRAYS)
        return Parts(
            counts_from_json(names["counts"]),
            [ActKey(*act) for act in names["acts"]],
            SpanFinder(**names["spans"], weights=arrays["spans"]),
            _ridge("state_cues", names, arrays),
            _ridge("act_cues", names, arrays),
            *(names[name] for name in CRFS),
        )
    except (OSError, ValueError, KeyError, TypeError, SafetensorError) as error:
        raise TurnwiseError(f"Cannot load the SDM model in {folder}: {error}. Train it again.") from error


def _ridge(name: str, names: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Ridge:
    terms, alpha = names[name]["terms"], arrays[f"{name}.alpha"]
    pieces = tuple(arrays[f"{name}.{piece}"] for piece in ("data", "indices", "indptr"))
    samples = sparse.csr_array(pieces, shape=(len(terms), len(alpha)))
    return Ridge(terms, arrays[f"{name}.rarity"], samples, names[name]["targets"], alpha)
