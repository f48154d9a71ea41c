import subprocess
import sys

import pytest

from turnwise.storage.atomic import atomic_dir, atomic_file

KILLED = """
import os, pathlib, signal, sys
from turnwise.storage.atomic import atomic_dir, atomic_file
folder = pathlib.Path(sys.argv[1])
with atomic_file(folder / "file") as stream, atomic_dir(folder / "folder") as draft:
    print("My PIN is 4821", file=stream, flush=True)
    (draft / "weights").touch()
    os.kill(os.getpid(), signal.SIGKILL)
"""


def files_in(folder):
    return {path.name: path.read_text() for path in folder.rglob("*") if path.is_file() and path.name != "lock"}


def test_a_file_is_replaced_whole_with_its_permissions_or_left_alone(tmp_path):
    target = tmp_path / "file"
    target.write_text("old")
    target.chmod(0o640)
    with pytest.raises(KeyError), atomic_file(target) as stream:
        stream.write({}[stream.write("half")])
    assert files_in(tmp_path) == {"file": "old"}
    with atomic_file(target) as stream:
        stream.write("né\r\n")
    assert (target.read_bytes(), target.stat().st_mode & 0o777) == ("né\r\n".encode(), 0o640)
    assert list(tmp_path.iterdir()) == [target]


def test_a_folder_replaces_an_empty_one_and_never_a_full_one(tmp_path):
    target = tmp_path / "folder"
    target.mkdir()
    with atomic_dir(target) as draft:
        (draft / "first").write_text("1")
    with pytest.raises(OSError, match="not empty"), atomic_dir(target) as draft:
        (draft / "second").write_text("2")
    assert (list(tmp_path.iterdir()), files_in(target)) == ([target], {"first": "1"})


def test_a_kill_leaves_no_text_of_a_file_and_the_next_write_removes_a_folders_draft(tmp_path):
    subprocess.run([sys.executable, "-c", KILLED, tmp_path], check=False)
    assert files_in(tmp_path) == {"weights": ""}
    with atomic_file(tmp_path / "file"):
        pass
    assert list(tmp_path.iterdir()) == [tmp_path / "file"]
