"""Sentence vectors a second, beside stock sentence-transformers with the same weights.

python -m tests.benchmarks.embedding_speed [TEXTS]

The texts are different messages of STAR's pool. The two take turns, a thousand texts at a time, so that both meet the
same load on the machine. Ours starts with an empty cache, and fills it.
"""

import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import torch
from sentence_transformers import SentenceTransformer

from tests.benchmarks.topics import read
from turnwise.engine.encoder.embedding import ENGLISH, Encoder
from turnwise.storage.vectors import VectorCache

ROUND = 1000


def main(count=4000):
    turns = [turn for dialog in read("star/pool") for turn in dialog["turns"]]
    texts = list(dict.fromkeys(turn[side] for turn in turns for side in ("user", "system")))[:count]
    with tempfile.TemporaryDirectory() as scratch:
        ours = Encoder(ENGLISH, VectorCache(Path(scratch)))
        encoders = {"ours": ours.sentences, "stock": SentenceTransformer(str(ours.folder), device="cpu").encode}
        seconds, vectors = Counter(), {name: [] for name in encoders}
        for encode in encoders.values():
            encode(["Loading the weights is not timed."])
        for start in range(0, len(texts), ROUND):
            for name, encode in encoders.items():
                started = time.process_time()
                vectors[name].append(encode(texts[start : start + ROUND]))
                seconds[name] += time.process_time() - started
    cosines = (np.concatenate(vectors["ours"]) * np.concatenate(vectors["stock"])).sum(axis=1)
    rates = ", ".join(f"{name} {len(texts) / seconds[name]:.0f}" for name in encoders)
    print(f"{len(texts):,} texts on {torch.get_num_threads()} threads. Texts a CPU second: {rates}")
    print(f"{seconds['stock'] / seconds['ours']:.2f} times the rate")
    print(f"Cosines with the stock vectors: mean {cosines.mean():.5f}, least {cosines.min():.5f}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
