"""What `train --model fast` saves on people's own words, through the Python API.

python -m tests.benchmarks.own_words [--pool] [--alone] [--minutes M] [--skip N] [ROW ...]

A row is a corpus and how many of its dialogs are labeled, such as finance-20. A corpus alone means its usual rows.
--pool scores the pool's last dialogs, which are then not imported, in place of the test file. Tune only with that.
--alone also scores SDM without the encoder. --skip leaves out the pool's first dialogs, so that others are labeled.
"""

import argparse
import json
import tempfile
import time
import zipfile
from pathlib import Path

import turnwise
from tests.conftest import CORPORA
from tests.projects import write_dialogs
from turnwise.storage.formats import read_dialogs

IMPORTED, SCORED_OF_POOL = 1_000, 150
FIGURES = ("state_edits_saved", "act_edits_saved", "intent_edits_saved", "calibration_error")


def native(pool, test):
    """A corpus in the native format. Like the others, it gives what to import and the file to score."""

    def cut(scratch, args):
        dialogs = list(read_dialogs(CORPORA / pool))
        scored = write_dialogs(scratch / "scored.jsonl", dialogs[-SCORED_OF_POOL:]) if args.pool else CORPORA / test
        return {"files": write_dialogs(scratch / "pool.jsonl", dialogs[args.skip :][:IMPORTED])}, scored

    return cut


def with_tables(corpus):
    def cut(scratch, args):
        folder = CORPORA / corpus
        pool, scored = folder / "pool.json.zip", folder / "test.json.zip"
        if args.pool or args.skip:
            with zipfile.ZipFile(pool) as archive:
                dialogs = list(json.loads(archive.read(archive.namelist()[0])).items())
            pool = write_json(scratch / "pool.json", dict(dialogs[args.skip : -SCORED_OF_POOL]))
            scored = write_json(scratch / "scored.json", dict(dialogs[-SCORED_OF_POOL:])) if args.pool else scored
        return {"files": pool, "tables": folder / "db"}, scored

    return cut


def service(name):
    """A Schema-Guided service with its schema. Its last 100 dialogs are the test, and the others the pool."""

    def cut(scratch, args):
        with zipfile.ZipFile(CORPORA / "sgd" / "train.zip") as archive:
            files = {Path(member).name: archive.read(member) for member in archive.namelist()}
        dialogs = [each for file in sorted(files) if file.startswith("dialogues") for each in json.loads(files[file])]
        dialogs = [each for each in dialogs if each["services"] == [name]]
        pool, scored = (dialogs[:-150], dialogs[-150:-100]) if args.pool else (dialogs[:-100], dialogs[-100:])
        (scratch / "pool").mkdir()
        (scratch / "pool" / "schema.json").write_bytes(files["schema.json"])
        write_json(scratch / "pool" / "dialogues.json", pool[args.skip :])
        return {"files": scratch / "pool"}, write_json(scratch / "scored.json", scored)

    return cut


def star_with_schema(scratch, args):
    """The schema lists the 24 reasons, of which the first 50 dialogs have only 16."""
    imported, scored = STAR(scratch, args)
    reasons = sorted({dialog.labels["reason"] for dialog in read_dialogs(CORPORA / "star" / "pool.jsonl.zip")})
    return imported | {
        "schema": write_json(scratch / "schema.json", {"labels": {"reason": {"values": reasons}}})
    }, scored


def write_json(path, document):
    path.write_text(json.dumps(document), encoding="utf-8")
    return path


STAR = native("star/pool.jsonl.zip", "star/test.jsonl.zip")
# Each corpus with its usual numbers of labeled dialogs.
CORPUS_ROWS = {
    **{
        name: (native(f"multidogo/{name}-pool.jsonl.zip", f"multidogo/{name}-test.jsonl.zip"), (20, 100))
        for name in ("airline", "fastfood", "finance")
    },
    **{name: (service(name), (0, 5)) for name in ("Restaurants_1", "Flights_1", "Banks_1")},
    "multiwoz": (with_tables("multiwoz"), (20, 200)),
    "crosswoz": (with_tables("crosswoz"), (200,)),
    "star": (STAR, (50, 200)),
    "star_declared": (star_with_schema, (50,)),
}


def describe(scores):
    figures = {name: scores.get(name) for name in FIGURES} | (scores.get("label_accuracy") or {})
    return ", ".join(f"{name} {value:.3f}" for name, value in figures.items() if value is not None)


def measure(corpus, labeled, args):
    with tempfile.TemporaryDirectory() as scratch:
        project, (imported, scored) = Path(scratch, "project"), CORPUS_ROWS[corpus][0](Path(scratch), args)
        turnwise.import_files(project, **imported, split="train", labeled=labeled)
        started = time.process_time()
        report = turnwise.train(project, model="fast", minutes=args.minutes)
        assert report["encoder"] or not labeled, "the pretrained encoder could not be had"
        took, peak = time.process_time() - started, report["peak_memory_gb"]
        line = f"{corpus}-{labeled}: trained in {report['seconds']:.0f} s, {took:.0f} s of CPU; {peak} GB so far; "
        scores = turnwise.evaluate(project, on=scored)
        line += f"on {scores['dialogs']} dialogs, {describe(scores)}"
        if args.alone and labeled:
            line += f"; SDM alone, {describe(turnwise.evaluate(project, on=scored, model='sdm'))}"
    print(line, flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(CORPUS_ROWS))
    parser.add_argument("--pool", action="store_true")
    parser.add_argument("--alone", action="store_true")
    parser.add_argument("--minutes", type=float, help="in place of the default limit, for a machine that is busy")
    parser.add_argument("--skip", type=int, default=0, metavar="N")
    args = parser.parse_args()
    for row in args.rows or CORPUS_ROWS:
        corpus, _, labeled = row.partition("-")
        for number in [int(labeled)] if labeled else CORPUS_ROWS[corpus][1]:
            measure(corpus, number, args)


if __name__ == "__main__":
    main()
