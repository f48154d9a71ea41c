"""What intents and dialog labels cost in a large project, in CPU seconds.

    python -m tests.benchmarks.labels_scale --dialogs 100000

The dialogs are invented: five turns each, and a fifth of them with intents and one of 24 reasons.
"""

import argparse
import json
import tempfile
from pathlib import Path

from tests.benchmarks.queue_scale import timed
from turnwise.storage.db.search import Filter
from turnwise.storage.importing import import_files
from turnwise.storage.names import Name
from turnwise.storage.project import Project


def record(number):
    turns = [{"user": f"Message {turn} of dialog {number}", "system": "How can I help?"} for turn in range(5)]
    if number % 5:
        return {"id": str(number), "turns": turns}
    turns = [turn | {"intents": [f"intent {(number + place) % 12}"]} for place, turn in enumerate(turns)]
    return {"id": str(number), "turns": turns, "labels": {"reason": f"reason {number % 24}"}}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--dialogs", type=int, default=100_000)
    numbers = range(parser.parse_args().dialogs)
    with tempfile.TemporaryDirectory() as folder, Project.create(folder) as project:
        store, file = project.store, Path(folder) / "dialogs.jsonl"
        file.write_text("".join(json.dumps(record(number)) + "\n" for number in numbers), encoding="utf-8")
        reasons = {str(number): f"reason {number % 24}" for number in numbers}

        def save():
            stored = store.queue.lease_next("bench").stored
            dialog, labels = stored.dialog, {"reason": "another"}
            store.revisions.save(dialog.id, dialog.turns, labels=labels, author="bench", base_revision=stored.revision)

        steps = {
            "import": lambda: import_files(project, [file]),
            "accept in bulk": lambda: store.bulk.accept("reason", reasons, author="bench"),
            "lease and save": save,
            "read the schema": store.ontology,
            "search by value": lambda: store.search.find(Filter(uses=Name(label="reason", value="reason 3"))),
            "search by label": lambda: store.search.find(Filter(uses=Name(label="reason"))),
            "list the random sample": store.queue.randomly_drawn,
            "change the main layer": lambda: store.layers.choose(["labels"]),
            "undo the accept": lambda: store.bulk.undo(store.bulk.latest(1)[0].id, author="bench"),
        }
        print(json.dumps({name: timed(step) for name, step in steps.items()}, indent=2))


if __name__ == "__main__":
    main()
