"""Edits saved by SDM alone on each public corpus, through the commands that a user runs.

python -m tests.benchmarks.sdm_targets [ROW ...]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from tests.conftest import CORPORA

FIGURES = ("state_edits_saved", "act_edits_saved", "joint_goal_accuracy", "calibration_error", "confidence_auroc")


def pooled(corpus, labeled):
    folder = CORPORA / corpus
    imported = [folder / "pool.json.zip", "--split", "train", "--labeled", labeled, "--tables", folder / "db"]
    return lambda scratch: (imported, ["--on", folder / "test.json.zip"])


def camrest(scratch):
    data = CORPORA / "camrest" / "data.zip"
    return [data, "--labeled", 50], ["--on", data, "--split", "test"]


def service(name):
    """The service's first 50 dialogs are labeled, and its last 100 are the test."""

    def cut(scratch):
        with zipfile.ZipFile(CORPORA / "sgd" / "train.zip") as archive:
            files = {Path(member).name: archive.read(member) for member in archive.namelist()}
        dialogs = [each for file in sorted(files) if file.startswith("dialogues") for each in json.loads(files[file])]
        dialogs = [each for each in dialogs if each["services"] == [name]]
        (scratch / "pool").mkdir()
        (scratch / "pool" / "schema.json").write_bytes(files["schema.json"])
        (scratch / "pool" / "dialogues.json").write_text(json.dumps(dialogs[:-100]))
        (scratch / "test.json").write_text(json.dumps(dialogs[-100:]))
        return [scratch / "pool", "--split", "train", "--labeled", 50], ["--on", scratch / "test.json"]

    return cut


ROWS = {
    "multiwoz-20": pooled("multiwoz", 20),
    "multiwoz-200": pooled("multiwoz", 200),
    **{name: service(name) for name in ("Restaurants_1", "Flights_1", "Banks_1")},
    "camrest": camrest,
    "crosswoz": pooled("crosswoz", 200),
}


def turnwise(project, *arguments):
    command = [sys.executable, "-m", "turnwise", *map(str, arguments), "--project", str(project), "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(ROWS))
    for row in parser.parse_args().rows or ROWS:
        with tempfile.TemporaryDirectory() as scratch:
            project = Path(scratch, "project")
            imported, scored = ROWS[row](Path(scratch))
            turnwise(project, "import", *imported)
            started = os.times().children_user
            turnwise(project, "train", "--model", "sdm")
            took = os.times().children_user - started
            scores = turnwise(project, "evaluate", *scored)
        figures = ", ".join(f"{name} {scores[name]:.3f}" for name in FIGURES)
        print(f"{row}: trained in {took:.0f} s of CPU; on {scores['dialogs']} dialogs, {figures}", flush=True)


if __name__ == "__main__":
    main()
