"""The project's cache of sentence vectors. It is a file of its own, which backups skip and a deletion removes."""

import hashlib
import secrets
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from filelock import FileLock

FOLDER = "cache"
WAIT_SECONDS = 30


class VectorCache:
    """Vectors as bytes, by the hash of their encoder's name and their text. A cache that fails is an empty one.

    Make the object before reading the dialogs. It stores nothing once a deletion has cleared the cache, so a process
    that still has deleted text in memory cannot put its vectors back.
    """

    def __init__(self, project: Path) -> None:
        self._file, self._mark = _file(project), ""
        with suppress(OSError, sqlite3.Error):
            self._file.parent.mkdir(exist_ok=True)
            with self._opened("rwc") as db:
                db.execute("CREATE TABLE IF NOT EXISTS vector (key BLOB PRIMARY KEY, body BLOB NOT NULL)")
                db.execute("INSERT OR IGNORE INTO vector VALUES ('mark', ?)", (secrets.token_hex(16),))
                self._mark = _mark(db)

    def get(self, encoder: str, texts: Sequence[str]) -> dict[str, bytes]:
        """The vectors of those texts that have one."""
        found = {}
        with suppress(OSError, sqlite3.Error), self._opened("rw") as db:
            for text in texts:
                if row := db.execute("SELECT body FROM vector WHERE key = ?", (_key(encoder, text),)).fetchone():
                    found[text] = row[0]
        return found

    def put(self, encoder: str, vectors: Mapping[str, bytes]) -> None:
        with suppress(OSError, sqlite3.Error), self._opened("rw") as db:
            if _mark(db) == self._mark:
                rows = ((_key(encoder, text), vector) for text, vector in vectors.items())
                db.executemany("INSERT OR REPLACE INTO vector VALUES (?, ?)", rows)

    @contextmanager
    def _opened(self, mode: str) -> Iterator[sqlite3.Connection]:
        address = f"{self._file.as_uri()}?mode={mode}"
        with _lock(self._file), closing(sqlite3.connect(address, uri=True)) as db, db:
            yield db


def clear_vectors(project: Path) -> None:
    """Remove the cache, since a text can be partly recovered from its vector."""
    file = _file(project)
    if file.parent.is_dir():
        with _lock(file):
            for path in file.parent.glob(f"{file.name}*"):
                path.unlink()


def _file(project: Path) -> Path:
    return project.absolute() / FOLDER / "vectors.db"


def _lock(file: Path) -> FileLock:
    return FileLock(file.with_suffix(".lock"), timeout=WAIT_SECONDS)


def _mark(db: sqlite3.Connection) -> str:
    """A random name for this file, which tells it from one that was made after a clearing."""
    return "".join(mark for (mark,) in db.execute("SELECT body FROM vector WHERE key = 'mark'"))


def _key(encoder: str, text: str) -> bytes:
    return hashlib.blake2b(f"{encoder}\0{text}".encode(errors="replace"), digest_size=16).digest()
