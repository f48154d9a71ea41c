"""Asks a real local LLM about a few MultiDoGO dialogs, and reports how many replies were valid and how good they were.

python -m tests.benchmarks.local_llm MODEL.gguf [--server llama-server] [--dialogs N]

It starts llama.cpp's server on loopback. llama.cpp's convert_hf_to_gguf.py makes the file from a model on the hub, such
as HuggingFaceTB/SmolLM2-135M-Instruct.
"""

import argparse
import os
import secrets
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

import httpx2

import turnwise
from tests.conftest import CORPORA
from tests.projects import eventually, write_dialogs
from turnwise.engine.evaluation.labels import Edits, dialog_edits
from turnwise.engine.jobs.llm import TopicNamer
from turnwise.engine.sdm.model import Sdm
from turnwise.storage.formats import read_dialogs
from turnwise.storage.project import Project
from turnwise.storage.schema import Ontology
from turnwise.storage.settings import LLM_KEY
from turnwise.studio.cli import main as command

LABELED = 20


@contextmanager
def served(program, model):
    """The address of a server that demands the key."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    flags = ["--host", "127.0.0.1", "--port", str(port), "--ctx-size", "4096", "--parallel", "1", "--temp", "0"]
    flags += ["--threads", os.environ.get("OMP_NUM_THREADS", "2"), "--api-key", os.environ[LLM_KEY]]

    def is_up():
        assert server.poll() is None, "the server stopped"
        with suppress(httpx2.TransportError):
            return httpx2.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success

    with subprocess.Popen([program, "--model", model, *flags], stderr=subprocess.DEVNULL) as server:
        try:
            eventually(is_up)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--server", default="llama-server")
    parser.add_argument("--dialogs", type=int, default=3)
    args = parser.parse_args()
    os.environ[LLM_KEY] = secrets.token_hex()
    pool = list(islice(read_dialogs(CORPORA / "multidogo" / "finance-pool.jsonl.zip"), 200))
    short = islice((each for each in pool[LABELED:] if len(each.turns) <= 5 and each.turns[-1].state), args.dialogs)
    dialogs = [replace(each, split="train") for each in pool[:LABELED]] + [
        replace(each, split="test") for each in short
    ]
    with tempfile.TemporaryDirectory() as scratch, served(args.server, args.model) as url:
        folder = Path(scratch) / "project"
        turnwise.import_files(folder, write_dialogs(Path(scratch) / "dialogs.jsonl", dialogs))
        with Project.open(folder) as project:
            store, started = project.store, time.monotonic()
            store.llm.configure(url=url, model=Path(args.model).stem, timeout_seconds=120.0)
            command(["suggestions", "ask", "--split", "test", "--project", str(folder)])
            print(store.llm.usage(), f"in {time.monotonic() - started:.0f} s")
            # A tracker that has had no labels proposes the guesses as they are.
            untrained, asked = Sdm.fit([], Ontology()), list(store.dialogs.iterate(splits=("test",)))
            edits = sum((dialog_edits(each, untrained.propose(each, Ontology())) for each in asked), Edits())
            print(f"{sum(len(each.turns) for each in asked)} turns, by its guesses alone: {edits}")
            print(
                "Topic:", TopicNamer(store).name(["i lost my card", "my credit card was stolen", "my card is missing"])
            )


if __name__ == "__main__":
    main()
