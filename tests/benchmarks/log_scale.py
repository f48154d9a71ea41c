"""Time and peak memory of `turnwise import` on raw logs of growing size.

    python tests/benchmarks/log_scale.py [--dialogs 10000 100000] [--kinds csv xlsx chats transcript]

Each dialog has ten messages. A table's rows are shuffled over the whole file, which is the worst case for regrouping.
"""

import argparse
import csv
import json
import os
import random
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from datetime import datetime, timedelta
from pathlib import Path

MESSAGES = 10
SPEAKERS = ("user", "assistant")
START = datetime(2026, 3, 1)
WORDS = [
    "a",
    "room",
    "table",
    "ticket",
    "for",
    "two",
    "on",
    "friday",
    "please",
    "which",
    "city",
    "café",
    "north",
    "cheap",
    "booked",
    "thanks",
    "that",
    "is",
    "all",
]


def text(dialog, number):
    return f"{dialog}: " + " ".join(WORDS[(dialog + number * step) % len(WORDS)] for step in range(1, 13))


def shuffled_rows(dialogs):
    order = list(range(dialogs * MESSAGES))
    random.Random(0).shuffle(order)
    yield "conversation_id", "timestamp", "speaker", "text"
    for dialog, number in (divmod(index, MESSAGES) for index in order):
        yield f"c{dialog}", START + timedelta(seconds=dialog + number), SPEAKERS[number % 2], text(dialog, number)


def write(kind, dialogs, path):
    if kind == "xlsx":
        from openpyxl import Workbook

        book = Workbook(write_only=True)
        sheet = book.create_sheet()
        for row in shuffled_rows(dialogs):
            sheet.append(row)
        book.save(path)
        return
    with path.open("w", encoding="utf-8", newline="") as file:
        if kind == "csv":
            csv.writer(file).writerows(shuffled_rows(dialogs))
            return
        for dialog in range(dialogs):
            said = [(SPEAKERS[number % 2], text(dialog, number)) for number in range(MESSAGES)]
            if kind == "chats":
                print(json.dumps({"messages": [{"role": who, "content": words} for who, words in said]}), file=file)
            else:
                print("".join(f"{who}: {words}\n" for who, words in said), file=file)


def measure(path, dialogs):
    command = ["import", str(path), "--project", str(path.with_name("project")), "--json"]
    program = "import sys; from turnwise.studio.cli import main; sys.exit(main(sys.argv[1:]))"
    with subprocess.Popen([sys.executable, "-c", program, *command], stdout=subprocess.PIPE) as process:
        printed = process.stdout.read()
        _, _, usage = os.wait4(process.pid, 0)
    report = json.loads(printed)
    assert (report["dialogs"], report["turns"]) == (dialogs, dialogs * MESSAGES // 2), report
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main():
    kinds = ["csv", "xlsx", "chats", "transcript"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dialogs", type=int, nargs="+", default=[10_000, 100_000])
    parser.add_argument("--kinds", nargs="+", choices=kinds, default=kinds)
    args = parser.parse_args()
    for kind in args.kinds:
        for dialogs in args.dialogs:
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, "log")
                # In another process, since a child's peak memory starts from its parent's.
                with ProcessPoolExecutor(1) as pool:
                    pool.submit(write, kind, dialogs, path).result()
                seconds, megabytes = measure(path, dialogs)
                size = path.stat().st_size / 2**20
            print(
                f"{kind:10} {dialogs:8,} dialogs {size:5.0f} MB file {seconds:6.1f} s CPU {megabytes:5.0f} MB peak",
                flush=True,
            )


if __name__ == "__main__":
    main()
