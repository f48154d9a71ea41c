"""Bringing a database up to the newest format, by the steps in steps/."""

import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from peewee import SqliteDatabase

from turnwise.storage.db.migrations import (
    m1_initial,
    m2_label_errors,
    m3_accounts,
    m4_overlap,
    m5_renames,
    m6_search,
    m7_metrics,
    m8_restore,
)
from turnwise.storage.errors import TurnwiseError
from turnwise.storage.people import fold

BACKUPS = "backups"

Step = Sequence[str]

STEPS: Sequence[Step] = tuple(
    module.STEP
    for module in (m1_initial, m2_label_errors, m3_accounts, m4_overlap, m5_renames, m6_search, m7_metrics, m8_restore)
)


def is_current(db: SqliteDatabase) -> bool:
    return _version(db, len(STEPS)) == len(STEPS)


def migrate(db: SqliteDatabase, steps: Sequence[Step] = STEPS) -> None:
    """Bring the database up to date, all at once or not at all, after copying it into `backups/`."""
    if _version(db, len(steps)) == len(steps):
        return
    db.register_function(fold, "fold", 1, deterministic=True)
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
    if application != m1_initial.APPLICATION_ID and (tables or version):
        raise TurnwiseError(f"{db.database} is another program's database. It was left as it is.")
    if version > newest:
        raise TurnwiseError(
            f"{db.database} was saved by a newer release of Turnwise (its format is {version}, and this release "
            f"reads up to {newest}). Upgrade Turnwise to open it. It was left as it is."
        )
    return int(version)


def _back_up(path: Path, version: int) -> None:
    target = path.parent / BACKUPS / f"{path.stem}-format-{version}.db"
    target.parent.mkdir(exist_ok=True)
    partial = target.with_suffix(".partial")
    partial.unlink(missing_ok=True)
    # A second connection reads, because SQLite cannot back up from one that holds the write lock.
    try:
        with closing(sqlite3.connect(path)) as source, closing(sqlite3.connect(partial)) as copy:
            source.backup(copy)
            # So that reading the copy leaves no files beside it.
            copy.execute("PRAGMA journal_mode = DELETE")
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
