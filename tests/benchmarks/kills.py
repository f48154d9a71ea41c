"""`kill -9` at random moments in saving, importing, training and promoting, all on one project.

    python -m tests.benchmarks.kills --kills 200

After each kill a real studio is the first to open the project. Then come the checks of `Crashes.check`, and the first
that fails ends the run. Training is on a tiny backbone.
"""

import argparse
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

from tests.crashes import PROCESSES, WORK, Crashes
from tests.storage.samples import sql


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    # Each victim is forked from a server that has already imported everything, so its life is all work.
    PROCESSES.set_forkserver_preload(
        [
            "tests.crashes",
            "turnwise.studio.web.server",
            "turnwise.engine.jobs.train_vls",
            "turnwise.engine.vls.training.trainer",
        ]
    )
    with tempfile.TemporaryDirectory() as folder:
        crashes, started, drafts, batches = Crashes(Path(folder), args.seed), time.monotonic(), 0, 0
        for number, work in enumerate(islice(cycle(WORK), args.kills), 1):
            before = {(path, path.stat().st_mtime_ns) for path in crashes.folder.glob("checkpoints/*.partial")}
            crashes.kill(work)
            after = {(path, path.stat().st_mtime_ns) for path in crashes.folder.glob("checkpoints/*.partial")}
            drafts += bool(after - before)
            crashes.start_the_studio()
            crashes.check()
            [(batches,)] = sql(crashes.folder, "SELECT seq - 1 FROM sqlite_sequence WHERE name = 'batch'")
            print(f"{number} {work.__name__}: sound, at {time.monotonic() - started:.0f} s", flush=True)
        print(
            f"{args.kills} kills. All {len(crashes.confirmed):,} confirmed saves and {crashes.imports} imports are "
            f"there. {batches - crashes.imports} imports and {drafts} writes to checkpoints/ were cut in the middle."
        )


if __name__ == "__main__":
    main()
