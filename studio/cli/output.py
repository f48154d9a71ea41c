"""What commands print: results on stdout, and everything else on stderr."""

import io
import json
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import Any, TextIO

from turnwise.storage.errors import BadInput, TurnwiseError
from turnwise.studio.remedies import COMMAND_LINE, reword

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
    """Raise unless the person types yes. `otherwise` completes the refusal "Nothing was ..."."""
    print(f"{question} Type yes to go on: ", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline() if sys.stdin else ""
    if not answer:
        print(file=sys.stderr)
        raise BadInput(f"There was no answer, so nothing was {otherwise}. In a script, pass --yes.")
    if answer.strip().lower() not in ("yes", "y"):
        raise TurnwiseError(f"Nothing was {otherwise}.")


def print_notes(notes: Iterable[str]) -> None:
    """Print lines on stderr, with each remedy naming its flag."""
    try:
        for note in notes:
            print(reword(note, COMMAND_LINE), file=sys.stderr, flush=True)
    except OSError:
        # A log that has gone away is no reason to abandon the work.
        discard(sys.stderr)


def print_json(document: Mapping[str, Any], out: TextIO) -> None:
    print(json.dumps(document, ensure_ascii=False, indent=2, allow_nan=False), file=out)


def print_table(rows: Mapping[str, object], out: TextIO) -> None:
    width = max(map(len, rows), default=0)
    for name, value in rows.items():
        print(f"{name:<{width}}  {value}", file=out)


def print_columns(rows: Sequence[Sequence[str]], out: TextIO) -> None:
    """Print aligned columns. A line break or a terminal's control code in a cell is printed as its escape."""
    cells = [["".join(c if c.isprintable() else repr(c)[1:-1] for c in cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(map(str.ljust, row, widths)).rstrip(), file=out)


@contextmanager
def progress_bar() -> Iterator[Callable[[str, float], None] | None]:
    """On a terminal, yield a function that draws a stage and its fraction. Elsewhere, yield None."""
    if not sys.stderr.isatty():
        yield None
        return

    from tqdm import tqdm

    shape = "{desc} {percentage:3.0f}%|{bar}| {elapsed}"
    with tqdm(total=1.0, bar_format=shape, leave=False, miniters=0) as bar:

        def draw(stage: str, fraction: float) -> None:
            # A new stage shows at once, since its next report may be minutes away.
            bar.set_description_str(stage, refresh=stage != bar.desc)
            bar.update(fraction - bar.n)

        yield draw


@contextmanager
def progress() -> Iterator[Callable[[str, float], None]]:
    """As `progress_bar`, but where stderr is a log, write a line for each stage and every `LOG_SECONDS`."""
    started = time.monotonic()
    shown, due = "", started

    def write(stage: str, fraction: float) -> None:
        nonlocal shown, due
        now = time.monotonic()
        if stage != shown or now >= due:
            minutes, seconds = divmod(int(now - started), 60)
            print_notes([f"[{minutes:02}:{seconds:02}] {fraction:4.0%} {stage}"])
            shown, due = stage, now + LOG_SECONDS

    with progress_bar() as draw:
        yield draw or write
