"""Copies of the database: making one while it is in use, and finding those that hold given dialogs."""

import json
import sqlite3
from collections.abc import Collection, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from turnwise.storage.database import DATABASE, Database, now
from turnwise.storage.erasing import Doomed
from turnwise.storage.migrations import BACKUPS
from turnwise.storage.tables import DocumentRow


@dataclass(frozen=True)
class Copy:
    path: Path  # a backup's folder, or the file that an upgrade left
    dialogs: int | None  # how many of those asked about it holds, or None if it cannot be read


class Backups:
    _database: Database

    def copy_database(self, folder: Path) -> None:
        self._database.copy_to(folder / DATABASE)

    def note_backup(self, folder: Path) -> None:
        """Remember a backup that is not right in `backups/`, so that a deletion can name it."""
        home, place = self._database.path.parent.resolve(), folder.resolve()
        if place.parent != (home / BACKUPS).resolve():
            # One inside the project moves with it. As JSON a path is ASCII, whatever bytes it has.
            name = json.dumps(str(place.relative_to(home) if place.is_relative_to(home) else place))
            body = json.dumps({"time": now()})
            with self._database.writing():
                self._database.insert(DocumentRow.replace(kind="backup", name=name, body=body))

    def backups(self) -> list[Path]:
        """Those in the project's `backups/`, and then those that were written elsewhere, even if they have gone."""
        home = self._database.path.parent
        query = DocumentRow.select(DocumentRow.name).where(DocumentRow.kind == "backup").order_by(DocumentRow.body)
        noted = [home / json.loads(name) for name in self._database.column(query)]
        own = {*(home / BACKUPS).glob("*")} - {parent for path in noted for parent in path.parents}
        return [*sorted(own), *noted]

    def copies_of(self, dialogs: Sequence[Doomed]) -> list[Copy]:
        # By their text, as an id may have come back with other words, and the words under another id.
        digests = {dialog.digest for dialog in dialogs}
        copies = (Copy(path, _held(path, digests)) for path in self.backups())
        return [copy for copy in copies if copy.dialogs != 0]


def _held(path: Path, digests: Collection[str]) -> int | None:
    file = path / DATABASE if path.is_dir() else path
    try:
        with closing(sqlite3.connect(f"{file.absolute().as_uri()}?mode=ro", uri=True)) as copy:
            return sum(digest in digests for (digest,) in copy.execute("SELECT digest FROM dialog"))
    except sqlite3.DatabaseError:
        return None
