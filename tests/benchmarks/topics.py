"""Topics with no labels and no count given: accuracy under the best one-to-one match, time and memory.

python -m tests.benchmarks.topics [--words] [ROW ...]

Each row is imported without labels into a new project, with the default splits, and `turnwise topics` runs on it with
an empty cache. With --words there is no encoder. MultiDoGO has no reasons, so a dialog's is its commonest intent that
is not small talk. The large rows repeat STAR's pool.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import zipfile
from collections import Counter
from pathlib import Path

from scipy.optimize import linear_sum_assignment
from sklearn.metrics.cluster import contingency_matrix

import turnwise
from tests.conftest import CORPORA

SMALL_TALK = {
    "contentonly",
    "thankyou",
    "confirmation",
    "openinggreeting",
    "rejection",
    "outofdomain",
    "closinggreeting",
}
# Each copy of the pool starts its messages with one of these, so that the cache has none of its texts.
OPENINGS = ["", "Honestly, ", "Anyway, ", "Listen, ", "Basically, "]


def read(name):
    with zipfile.ZipFile(CORPORA / f"{name}.jsonl.zip") as archive:
        return [json.loads(line) for line in archive.open(archive.namelist()[0])]


def reasons(name, start=0, stop=None, *, agents=True):
    for dialog in read(name)[start:stop]:
        intents = Counter(
            each for turn in dialog["turns"] for each in turn.get("intents", ()) if each not in SMALL_TALK
        )
        if reason := dialog.get("labels", {}).get("reason") or max(intents, key=intents.get, default=None):
            yield [(turn["user"], turn["system"] if agents else "") for turn in dialog["turns"]], reason


def repeated(openings):
    pool = list(reasons("star/pool"))
    return (
        [[(word + user, word + system) for user, system in turns], reason]
        for word in openings
        for turns, reason in pool
    )


ROWS = {
    "star": lambda: reasons("star/pool", 0, 1000),
    "dstc11": lambda: reasons("dstc11/requests"),
    "star-test": lambda: reasons("star/test"),
    "star-customers": lambda: reasons("star/test", agents=False),
    "star-100": lambda: reasons("star/test", 0, 100),
    **{name: lambda name=name: reasons(f"multidogo/{name}-pool", 600) for name in ("finance", "airline", "fastfood")},
    "10000": lambda: repeated(OPENINGS),
    "100000": lambda: repeated([""] * 50),
}


def measure(row, scratch, *, by_words):
    log, project, truth = scratch / "log.jsonl", scratch / "project", []
    with log.open("w", encoding="utf-8") as file:
        for turns, reason in ROWS[row]():
            turns = [{"user": user, "system": system} for user, system in turns]
            print(json.dumps({"id": str(len(truth)), "turns": turns}), file=file)
            truth.append(reason)
    turnwise.import_files(project, log)
    if by_words:
        (project / "turnwise.toml").write_text(f"encoder.model = {json.dumps(str(scratch))}")
    started, command = time.monotonic(), [sys.executable, "-m", "turnwise", "topics", "--json", "--project", project]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        topics = json.load(process.stdout)["topics"]
        usage = os.wait4(process.pid, 0)[2]
    table = contingency_matrix(*zip(*((truth[int(id)], t["name"]) for t in topics for id in t["dialogs"]), strict=True))
    return (
        f"{row}: {len(truth):,} dialogs, {len(set(truth))} reasons, {len(topics)} topics, "
        f"accuracy {table[linear_sum_assignment(-table)].sum() / len(truth):.3f}; {time.monotonic() - started:.0f} s, "
        f"{usage.ru_utime + usage.ru_stime:.0f} CPU s, {usage.ru_maxrss / 1024:.0f} MB\n"
        f"  {' '.join(topic['name'] for topic in topics)}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(ROWS))
    parser.add_argument("--words", action="store_true")
    args = parser.parse_args()
    for row in args.rows or ROWS:
        with tempfile.TemporaryDirectory() as scratch:
            print(measure(row, Path(scratch), by_words=args.words), flush=True)


if __name__ == "__main__":
    main()
