"""The commands, grouped by subject. Each module has a `COMMANDS` table.

A command imports its service only when it runs, so that `--help` and the other commands start quickly.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Command:
    """A command's line of help, the function that declares its flags, and the function that runs it."""

    help: str
    configure: Callable[[argparse.ArgumentParser], None]
    run: Callable[[argparse.Namespace], None]
