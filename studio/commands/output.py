"""What commands print: results on stdout, and everything else on stderr."""

import io
import json
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from typing import Any, TextIO


@contextmanager
def results() -> Iterator[TextIO]:
    """Yield stdout, in UTF-8, while whatever libraries print is sent to stderr."""
    stdout = sys.stdout
    if isinstance(stdout, io.TextIOWrapper):
        stdout.reconfigure(encoding="utf-8")
    with redirect_stdout(sys.stderr):
        yield stdout


def print_json(document: Mapping[str, Any], out: TextIO) -> None:
    print(json.dumps(document, ensure_ascii=False, indent=2, allow_nan=False), file=out)


def print_table(rows: Mapping[str, object], out: TextIO) -> None:
    width = max(map(len, rows), default=0)
    for name, value in rows.items():
        print(f"{name:<{width}}  {value}", file=out)
