"""What commands print: results on stdout, and everything else on stderr."""

import io
import json
import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import Any, TextIO

from turnwise.storage.errors import BadInput, TurnwiseError

LOG_SECONDS = 30.0


@contextmanager
def results() -> Iterator[TextIO]:
    """Yield stdout, in UTF-8, while whatever libraries print is sent to stderr."""
    stdout = sys.stdout
    if isinstance(stdout, io.TextIOWrapper):
        stdout.reconfigure(encoding="utf-8")
    with redirect_stdout(sys.stderr):
        yield stdout


def discard(stream: TextIO) -> None:
    """Throw away all that is written to a broken stream from now on, Python's own flush at exit included."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def confirm(question: str, *, otherwise: str) -> None:
    """Raise unless the person types yes. `otherwise` is what nothing then was, such as "deleted"."""
    print(f"{question} Type yes to go on: ", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline() if sys.stdin else ""
    if not answer:
        print(file=sys.stderr)
        raise BadInput(f"There was no answer, so nothing was {otherwise}. In a script, pass --yes.")
    if answer.strip().lower() not in ("yes", "y"):
        raise TurnwiseError(f"Nothing was {otherwise}.")


def print_json(document: Mapping[str, Any], out: TextIO) -> None:
    print(json.dumps(document, ensure_ascii=False, indent=2, allow_nan=False), file=out)


def print_table(rows: Mapping[str, object], out: TextIO) -> None:
    width = max(map(len, rows), default=0)
    for name, value in rows.items():
        print(f"{name:<{width}}  {value}", file=out)


def print_columns(rows: Sequence[Sequence[str]], out: TextIO) -> None:
    """A line break or a terminal's control code in a cell is printed as its escape."""
    cells = [["".join(c if c.isprintable() else repr(c)[1:-1] for c in cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(map(str.ljust, row, widths)).rstrip(), file=out)


@contextmanager
def progress() -> Iterator[Callable[[str, float], None]]:
    """Yield a function of a stage and a fraction. It draws a bar on a terminal, and writes a few lines to a log."""
    if sys.stderr.isatty():
        from tqdm import tqdm

        with tqdm(total=1.0, leave=False, bar_format="{desc} {percentage:3.0f}%|{bar}| {elapsed}") as bar:

            def draw(stage: str, fraction: float) -> None:
                bar.set_description_str(stage, refresh=stage != bar.desc)
                bar.update(fraction - bar.n)

            yield draw
        return

    started = time.monotonic()
    shown, due = "", started

    def write(stage: str, fraction: float) -> None:
        nonlocal shown, due
        now = time.monotonic()
        if stage != shown or now >= due:
            minutes, seconds = divmod(int(now - started), 60)
            try:
                print(f"[{minutes:02}:{seconds:02}] {fraction:4.0%} {stage}", file=sys.stderr, flush=True)
            except OSError:
                # A log that has gone away is no reason to abandon the work.
                discard(sys.stderr)
            shown, due = stage, now + LOG_SECONDS

    yield write
