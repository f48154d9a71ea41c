"""How SDM's cost grows: a background refit with 500 and 5,000 labeled dialogs, and proposing with a huge table.

OMP_NUM_THREADS=1 python -m tests.benchmarks.sdm_speed

The 5,000 are MultiWOZ's pool, repeated under new ids.
"""

import random
import statistics
import tempfile
import time
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path

import turnwise
from tests.conftest import CORPORA
from turnwise.engine.budget import Budget
from turnwise.engine.jobs.train_sdm import refit_sdm
from turnwise.engine.runtime.sdm_worker import REFIT_SECONDS
from turnwise.engine.serving.checkpoints import Checkpoints
from turnwise.engine.serving.model_cache import Models
from turnwise.storage.formats import read_dialogs
from turnwise.storage.formats.native import dialog_to_line
from turnwise.storage.project import Project

FOLDER = CORPORA / "multiwoz"


def refit(scratch, pool, size):
    """The served model with its ontology, after a refit as the background worker makes it."""
    dialogs = (replace(dialog, id=f"d{number}") for number, dialog in enumerate(islice(cycle(pool), size)))
    file, project = scratch / f"{size}.jsonl", scratch / str(size)
    file.write_text("".join(dialog_to_line(dialog).rstrip("\n") + "\n" for dialog in dialogs), encoding="utf-8")
    turnwise.import_files(project, file, split="train", tables=FOLDER / "db")
    with Project.find(project) as opened:
        started = time.monotonic()
        name = refit_sdm(opened, Budget.of(REFIT_SECONDS)).checkpoint
        whole, checkpoints = time.monotonic() - started, Checkpoints.of(opened)
        served = checkpoints.manifest(name).fit_seconds
        print(f"{size:,} labeled: served after {served:.0f} s, measured after {whole:.0f} s", flush=True)
        return Models(opened).tracker.get(name), opened.store.model_ontology()


def time_proposals(title, model, ontology, dialogs):
    times = []
    for dialog in dialogs:
        started = time.monotonic()
        model.propose(dialog, ontology)
        times.append(time.monotonic() - started)
    first, *rest = times
    median, slow = 1000 * statistics.median(rest), 1000 * statistics.quantiles(rest, n=20)[-1]
    print(f"{title}: {first:.1f} s for the first dialog, then a median of {median:.0f} ms and 95% within {slow:.0f} ms")


def main():
    pool = list(read_dialogs(FOLDER / "pool.json.zip"))
    unseen = [dialog.without_labels() for dialog in pool[-200:]]
    with tempfile.TemporaryDirectory() as scratch:
        model, ontology = refit(Path(scratch), pool[:-200], 500)
        refit(Path(scratch), pool[:-200], 5_000)
    time_proposals("MultiWOZ's tables", model, ontology, unseen[:100])
    draw = random.Random(0)
    names = (" ".join("".join(draw.choices("abcdefghiklmnoprstu", k=7)) for _ in range(2)) for _ in range(100_000))
    tables = {**ontology.tables, "hotel": [*ontology.tables["hotel"], *({"name": name} for name in names)]}
    time_proposals("With 100,000 more hotels", model, replace(ontology, tables=tables), unseen[100:])


if __name__ == "__main__":
    main()
