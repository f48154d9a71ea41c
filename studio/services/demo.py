"""The project that the studio opens when it is given none."""

import os
import tempfile
from pathlib import Path

from platformdirs import user_data_path

from turnwise.assets.demo.corpus import demo_dialogs
from turnwise.assets.demo.domain import SCHEMA, TABLES
from turnwise.storage.formats.native import dialog_to_line
from turnwise.storage.importing import import_files
from turnwise.storage.project import Project


def open_demo() -> Project:
    """Open the demo, an ordinary project in the user's data folder. Only the first call creates it."""
    home = os.environ.get("TURNWISE_HOME") or user_data_path("turnwise", appauthor=False)
    folder = Path(home).expanduser() / "demo"
    if not Project.exists(folder):
        with tempfile.TemporaryDirectory() as scratch:
            corpus = Path(scratch) / "demo.jsonl"
            corpus.write_text("\n".join(map(dialog_to_line, demo_dialogs())), encoding="utf-8")
            # An import into a new folder makes the whole project or none of it.
            import_files(folder, [corpus], schema=SCHEMA, tables=TABLES)
    return Project.open(folder)
