"""Work on a project whose disk is really full, or really read-only. test_mishaps.py runs this in its own mounts."""

import io
import json
import shutil
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout, suppress
from pathlib import Path

from tests.projects import save, toy_dialogs
from turnwise.storage.errors import TurnwiseError
from turnwise.storage.project import Project
from turnwise.studio.cli import main


def attempts(folder, home):
    commands = [
        ["import", home / "more.jsonl"],
        ["export", "--output", folder / "out.jsonl"],
        ["train", "--model", "sdm"],
        ["backup"],
        ["delete", "toy-0-0", "--yes"],
    ]
    for words in commands:
        with redirect_stderr(io.StringIO()) as said, redirect_stdout(io.StringIO()):
            code = main([*map(str, words), "--project", str(folder)])
        yield words[0], (code, said.getvalue())
    for name, words in {"status": ["status", "--json"], "rescue": ["export"]}.items():
        with redirect_stdout(io.StringIO()) as printed:
            code = main([*words, "--project", str(folder)])
        yield name, (code, printed.getvalue())
    try:
        with Project.open(folder) as project:
            save(project, toy_dialogs(12)[-1])
        yield "save", (0, "")
    except TurnwiseError as error:
        yield "save", (1, str(error))


def run(original, mishap):
    home = original.parent
    disk = home / "disk"
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", disk], check=True)
    folder = shutil.copytree(original, disk / "project")
    if mishap == "full":
        # The disk fills up under a studio that already has the project open.
        with Project.open(folder):
            with suppress(OSError):
                (disk / "filler").write_bytes(bytes(4_000_000))
            outcomes = dict(attempts(folder, home))
    elif mishap == "full and closed":
        with suppress(OSError):
            (disk / "filler").write_bytes(bytes(4_000_000))
        outcomes = dict(attempts(folder, home))
    else:
        subprocess.run(["mount", "-o", "remount,bind,ro", disk], check=True)
        outcomes = dict(attempts(folder, home))
    shutil.copytree(folder, home / "after")
    print(json.dumps(outcomes))


if __name__ == "__main__":
    run(Path(sys.argv[1]), sys.argv[2])
