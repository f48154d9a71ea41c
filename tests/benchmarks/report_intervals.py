"""How often the report's intervals hold the true share on STAR, and how wide they are beside the labels' own.

    python -m tests.benchmarks.report_intervals [--labeled 100] [--draws 10] [--first-seed 0] [FILE]

Each draw keeps the labels of some random dialogs. A value that the draw never shows is not in the report, and is
counted apart. The labels' own interval is Wilson's.
"""

import argparse
import json
import random
import tempfile
import time
from collections import Counter
from pathlib import Path
from statistics import fmean

from scipy.stats import binomtest

import turnwise
from tests.conftest import CORPORA
from turnwise.storage.formats import read_dialogs
from turnwise.storage.formats.native import dialog_to_json


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("file", nargs="?", type=Path, default=CORPORA / "star/pool.jsonl.zip")
    parser.add_argument("--labeled", type=int, default=100)
    parser.add_argument("--draws", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    args = parser.parse_args()
    dialogs = list(read_dialogs(args.file))
    truth = {value: n / len(dialogs) for value, n in Counter(each.labels["reason"] for each in dialogs).items()}
    held, widths, own_widths, errors, own_errors, seconds = [], [], [], [], [], []
    for seed in range(args.first_seed, args.first_seed + args.draws):
        drawn = random.Random(seed).sample(dialogs, len(dialogs))
        counts = Counter(each.labels["reason"] for each in drawn[: args.labeled])
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "dialogs.jsonl")
            file.write_text("".join(json.dumps(dialog_to_json(each)) + "\n" for each in drawn))
            turnwise.import_files(Path(folder, "project"), file, labeled=args.labeled, split="train")
            started = time.process_time()
            shares = turnwise.report(Path(folder, "project"))["labels"]["reason"]
            seconds.append(time.process_time() - started)
        for value, each in shares.items():
            own = binomtest(counts[value], args.labeled).proportion_ci(method="wilson")
            held.append(each["low"] <= truth[value] <= each["high"])
            widths.append(each["high"] - each["low"])
            own_widths.append(own.high - own.low)
            errors.append(abs(each["share"] - truth[value]))
            own_errors.append(abs(counts[value] / args.labeled - truth[value]))
    every = args.draws * len(truth)
    print(f"held: {fmean(held):.3f} of {len(held)} intervals; {sum(held) / every:.3f} counting unseen values as missed")
    print(f"width: {fmean(widths):.3f} against the labels' own {fmean(own_widths):.3f}")
    print(f"error: {fmean(errors):.4f} against {fmean(own_errors):.4f}; {fmean(seconds):.1f} CPU seconds a report")


if __name__ == "__main__":
    main()
