"""The database's schema, as the steps that build it. A released step never changes: add another."""

import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from peewee import SqliteDatabase

from turnwise.storage.errors import TurnwiseError

APPLICATION_ID = 0x5475726E  # "Turn"

Step = Sequence[str]

_COUNT_NEW = """
    INSERT INTO tally VALUES (NEW.batch, NEW.split, NEW.status, NEW.saved, 1, NEW.turns)
    ON CONFLICT (batch, split, status, saved) DO UPDATE SET dialogs = dialogs + 1, turns = turns + NEW.turns;"""
_UNCOUNT_OLD = """
    UPDATE tally SET dialogs = dialogs - 1, turns = turns - OLD.turns
    WHERE (batch, split, status, saved) = (OLD.batch, OLD.split, OLD.status, OLD.saved);"""

_FIRST: Step = (
    "CREATE TABLE counter (name TEXT PRIMARY KEY, value INTEGER NOT NULL)",
    "INSERT INTO counter VALUES ('data', 0), ('ontology', 0)",
    """CREATE TABLE batch (
        id INTEGER PRIMARY KEY AUTOINCREMENT, sources TEXT NOT NULL, time TEXT NOT NULL, complete INTEGER NOT NULL)""",
    """CREATE TABLE dialog (
        id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL UNIQUE, batch INTEGER NOT NULL REFERENCES batch,
        split TEXT NOT NULL, origin TEXT NOT NULL, turns INTEGER NOT NULL, digest TEXT NOT NULL,
        head INTEGER NOT NULL, status TEXT NOT NULL, saved INTEGER NOT NULL)""",
    "CREATE INDEX dialog_batch ON dialog (batch)",
    "CREATE INDEX dialog_status ON dialog (status)",
    "CREATE INDEX dialog_status_split ON dialog (status, split)",
    """CREATE TABLE content (
        dialog INTEGER PRIMARY KEY REFERENCES dialog ON DELETE CASCADE, folded TEXT NOT NULL, body TEXT NOT NULL)""",
    """CREATE TABLE revision (
        id INTEGER PRIMARY KEY AUTOINCREMENT, dialog INTEGER NOT NULL REFERENCES dialog ON DELETE CASCADE,
        parent INTEGER NOT NULL, kind TEXT NOT NULL, batch INTEGER REFERENCES batch, save_id TEXT,
        author TEXT NOT NULL, time TEXT NOT NULL, seconds REAL, blind INTEGER NOT NULL, status TEXT NOT NULL,
        labels TEXT NOT NULL, proposals TEXT)""",
    "CREATE UNIQUE INDEX revision_dialog_save ON revision (dialog, save_id)",
    "CREATE INDEX revision_batch ON revision (batch)",
    "CREATE INDEX revision_kind ON revision (kind)",
    """CREATE TABLE slot (
        id INTEGER PRIMARY KEY AUTOINCREMENT, domain TEXT NOT NULL, name TEXT NOT NULL, spec TEXT NOT NULL DEFAULT '{}',
        listed INTEGER NOT NULL, batch INTEGER REFERENCES batch, UNIQUE (domain, name))""",
    """CREATE TABLE act (
        id INTEGER PRIMARY KEY AUTOINCREMENT, domain TEXT NOT NULL, name TEXT NOT NULL, slot TEXT NOT NULL,
        listed INTEGER NOT NULL, batch INTEGER REFERENCES batch, UNIQUE (domain, name, slot))""",
    """CREATE TABLE document (
        kind TEXT NOT NULL, name TEXT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (kind, name))""",
    """CREATE TABLE lease (
        dialog INTEGER NOT NULL REFERENCES dialog ON DELETE CASCADE, annotator TEXT NOT NULL, expires REAL NOT NULL,
        PRIMARY KEY (dialog, annotator))""",
    """CREATE TABLE guess (
        model TEXT NOT NULL, dialog INTEGER NOT NULL REFERENCES dialog ON DELETE CASCADE,
        before_labels INTEGER NOT NULL, body TEXT NOT NULL, PRIMARY KEY (model, dialog))""",
    "CREATE INDEX guess_dialog ON guess (dialog)",
    """CREATE TABLE run (
        id INTEGER PRIMARY KEY AUTOINCREMENT, kind TEXT NOT NULL, state TEXT NOT NULL, message TEXT NOT NULL,
        progress REAL NOT NULL, details TEXT NOT NULL, started TEXT NOT NULL, finished TEXT)""",
    "CREATE INDEX run_kind ON run (kind)",
    """CREATE TABLE point (
        id INTEGER PRIMARY KEY AUTOINCREMENT, run INTEGER NOT NULL REFERENCES run ON DELETE CASCADE,
        name TEXT NOT NULL, value REAL NOT NULL, step INTEGER NOT NULL, labeled INTEGER NOT NULL,
        dialogs INTEGER NOT NULL, time TEXT NOT NULL)""",
    "CREATE INDEX point_run ON point (run)",
    """CREATE TABLE tally (
        batch INTEGER NOT NULL REFERENCES batch ON DELETE CASCADE, split TEXT NOT NULL, status TEXT NOT NULL,
        saved INTEGER NOT NULL, dialogs INTEGER NOT NULL, turns INTEGER NOT NULL,
        PRIMARY KEY (batch, split, status, saved))""",
    f"CREATE TRIGGER tally_insert AFTER INSERT ON dialog BEGIN {_COUNT_NEW} END",
    f"CREATE TRIGGER tally_update AFTER UPDATE ON dialog BEGIN {_UNCOUNT_OLD} {_COUNT_NEW} END",
    f"CREATE TRIGGER tally_delete AFTER DELETE ON dialog BEGIN {_UNCOUNT_OLD} END",
    """CREATE TRIGGER revision_append_only
        BEFORE UPDATE OF dialog, parent, author, time, seconds, blind, labels, proposals ON revision
        BEGIN SELECT RAISE(ABORT, 'revisions are append-only'); END""",
    f"PRAGMA application_id = {APPLICATION_ID}",
)

_QUEUE_AND_SUSPECTS: Step = (
    "CREATE INDEX dialog_lot ON dialog (status, split, id * id % 2147483647 * 1327217885 % 2147483647)",
    "CREATE TABLE ranking (place INTEGER PRIMARY KEY, dialog INTEGER NOT NULL REFERENCES dialog ON DELETE CASCADE)",
    """CREATE TABLE checked (
        dialog INTEGER PRIMARY KEY REFERENCES dialog ON DELETE CASCADE, revision INTEGER NOT NULL,
        run INTEGER NOT NULL)""",
    """CREATE TABLE suspect (
        id INTEGER PRIMARY KEY AUTOINCREMENT, dialog INTEGER NOT NULL REFERENCES dialog ON DELETE CASCADE,
        turn INTEGER NOT NULL, slot INTEGER REFERENCES slot, act INTEGER REFERENCES act, labeled TEXT NOT NULL,
        proposed TEXT NOT NULL, confidence REAL NOT NULL, confirmed_by TEXT, confirmed_at TEXT)""",
    "CREATE INDEX suspect_dialog ON suspect (dialog)",
)

STEPS: Sequence[Step] = (_FIRST, _QUEUE_AND_SUSPECTS)


def migrate(db: SqliteDatabase, steps: Sequence[Step] = STEPS) -> None:
    """Bring the database up to date, all at once or not at all, after copying it into `backups/`."""
    if _version(db, len(steps)) == len(steps):
        return
    # With foreign keys on, rebuilding a table would delete its children. They are checked at the end instead.
    db.pragma("foreign_keys", 0)
    try:
        with db.atomic("IMMEDIATE"):
            # Another process may have migrated while this one waited for the lock.
            version = _version(db, len(steps))
            if 0 < version < len(steps):
                _back_up(Path(db.database), version)
            for step in steps[version:]:
                for statement in step:
                    db.execute_sql(statement)
            if db.execute_sql("PRAGMA foreign_key_check").fetchall():
                raise TurnwiseError(f"{db.database}: the upgrade would have orphaned some rows, so it was undone.")
            db.pragma("user_version", len(steps))
    finally:
        db.pragma("foreign_keys", 1)


def _version(db: SqliteDatabase, newest: int) -> int:
    version, application, tables = db.execute_sql(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_user_version, pragma_application_id"
    ).fetchone()
    if application != APPLICATION_ID and (tables or version):
        raise TurnwiseError(f"{db.database} is another program's database. It was left as it is.")
    if version > newest:
        raise TurnwiseError(
            f"{db.database} was saved by a newer release of Turnwise (its format is {version}, and this release "
            f"reads up to {newest}). Upgrade Turnwise to open it. It was left as it is."
        )
    return int(version)


def _back_up(path: Path, version: int) -> None:
    target = path.parent / "backups" / f"{path.stem}-format-{version}.db"
    target.parent.mkdir(exist_ok=True)
    partial = target.with_suffix(".partial")
    partial.unlink(missing_ok=True)
    # A second connection reads, because SQLite cannot back up from one that holds the write lock.
    with closing(sqlite3.connect(path)) as source, closing(sqlite3.connect(partial)) as copy:
        source.backup(copy)
    partial.replace(target)
