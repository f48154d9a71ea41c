"""How long edits of the schema take in a fully labeled project, and how long a save waits for one."""

import argparse
import tempfile
import threading
import time
from dataclasses import replace
from pathlib import Path

from turnwise.storage.names import Name
from turnwise.storage.project import Project
from turnwise.storage.records import Act, Dialog, Slot, Turn
from turnwise.storage.schema import Ontology

SLOTS = [Slot("shop", f"slot{number}") for number in range(7)]


def dialog(number):
    """Seven turns, each of which sets one more slot and has one act."""
    values = [(slot, f"value{number * (at + 1) % 50}") for at, slot in enumerate(SLOTS)]
    turns = (
        Turn(f"{number} {at}", "So", dict(values[: at + 1]), (Act("shop", "request", slot.name),))
        for at, slot in enumerate(SLOTS)
    )
    return Dialog(f"d{number}", tuple(turns), "train")


def timed(what, work):
    started, cpu = time.perf_counter(), time.thread_time()
    result = work()
    print(f"{what:<34}{time.perf_counter() - started:8.3f} s {time.thread_time() - cpu:8.3f} s of CPU")
    return result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dialogs", type=int, default=10_000)
    count = parser.parse_args().dialogs
    with tempfile.TemporaryDirectory() as folder, Project.create(Path(folder) / "project") as project:
        store, waits, done = project.store, [], threading.Event()
        with store.imports.batch(["benchmark"]) as batch:
            for number in range(count):
                batch.add(dialog(number), "benchmark")
            batch.finish(Ontology())

        def save():
            stored = store.dialogs.get("d0")
            turns = [replace(turn, acts=()) for turn in stored.dialog.turns]
            started = time.perf_counter()
            store.revisions.save("d0", turns, author="annotator", base_revision=stored.revision)
            waits.append(time.perf_counter() - started)

        def keep_saving():
            while not done.wait(0.05):
                save()

        timed("Read every dialog", lambda: sum(1 for _ in store.dialogs.iterate()))
        timed("Count labels, first time", store.schema.usage)
        save()
        timed("Count labels, after a save", store.schema.usage)
        annotator = threading.Thread(target=keep_saving)
        annotator.start()
        try:
            timed("Rename a domain", lambda: store.schema.rename(Name("shop"), Name("store"), author="admin"))
            timed("Count labels, after a rename", store.schema.usage)
            old, new = Name("store", None, "slot1"), Name("store", None, "slot0")
            timed("Count a merge's clashes", lambda: store.schema.clashes(store.schema.plan_rename(old, new)))
            timed("Merge two slots", lambda: store.schema.rename(old, new, author="admin", merge=True))
            timed("Count labels, after a merge", store.schema.usage)
        finally:
            done.set()
            annotator.join()
        timed("Read every dialog", lambda: sum(1 for _ in store.dialogs.iterate()))
        print(f"The slowest of {len(waits)} saves meanwhile took {max(waits):.3f} s.")


if __name__ == "__main__":
    main()
