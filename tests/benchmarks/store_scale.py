"""Times the store at several sizes: python tests/benchmarks/store_scale.py [DIALOGS…]

The dialogs are synthetic: seven turns each, and a fifth of them labeled.
"""

import json
import resource
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from turnwise.storage.exporting import export
from turnwise.storage.importing import import_files
from turnwise.storage.project import Project
from turnwise.storage.records import Slot
from turnwise.storage.vocabulary import Labels

TURNS = 7
LABELS = {
    "state": {"inn": {"area": "north", "stars": "4"}},
    "acts": [{"domain": "inn", "act": "request", "slot": "day"}],
}


def write(path, prefix, count):
    with path.open("w") as file:
        for number in range(count):
            turn = {"user": f"I would like room {number} in the north, with four stars", "system": "For which day?"}
            turns = [turn | LABELS if number % 5 == 0 else turn] * TURNS
            print(json.dumps({"id": f"{prefix}{number}", "turns": turns}), file=file)
    return path


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def save_and_next(store):
    stored = store.lease_next("bench").stored
    labels = [Labels({Slot("inn", "area"): "east"}, ())] * TURNS
    store.save_labels(stored.dialog.id, labels, author="bench", base_revision=stored.revision)


def measure(count):
    with tempfile.TemporaryDirectory() as name, Project.create(Path(name) / "project") as project:
        folder, store = Path(name), project.store
        source = write(folder / "in.jsonl", "d", count)
        start = time.process_time()
        print(f"{count:,} dialogs\n  import: {seconds(lambda: import_files(project, [source])):.1f} s", end="")
        print(f" ({time.process_time() - start:.1f} s of CPU)")
        start = time.process_time()
        print(f"  export: {seconds(lambda: export(project, 'jsonl', folder / 'out.jsonl')):.1f} s", end="")
        print(f" ({time.process_time() - start:.1f} s of CPU)")
        for label, work in {
            "open": lambda: Project.open(project.path).close(),
            "totals": store.totals,
            "save and next": lambda: save_and_next(store),
            "search": lambda: store.browse(text="room 999 "),
        }.items():
            print(f"  {label}: {1000 * statistics.median(seconds(work) for _ in range(15)):.1f} ms")
        with ThreadPoolExecutor(1) as pool:
            running = pool.submit(import_files, project, [write(folder / "more.jsonl", "more", 5000)])
            waits = [seconds(lambda: save_and_next(store))]
            while not running.done():
                time.sleep(0.05)
                waits.append(seconds(lambda: save_and_next(store)))
            running.result()
        print(f"  slowest of {len(waits)} saves during an import: {1000 * max(waits):.0f} ms")
        print(f"  peak memory so far: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024} MB")


if __name__ == "__main__":
    for size in sys.argv[1:] or (10_000, 100_000):
        measure(int(size))
