"""Checking a database for damage. SQLite does not notice most of it while reading, and gives wrong rows instead."""

import json
from contextlib import suppress
from pathlib import Path

from peewee import SqliteDatabase

PASSED = "checked.json"
# A smaller file is checked at every opening, as that takes too little time to notice.
TRUSTED_BYTES = 8_000_000

# What SQLite cannot know must hold. Each query gives a row if it does not.
_RULES = {
    "its totals differ from its dialogs": """
        WITH counted AS (
            SELECT batch, split, status, saved, count(*), sum(turns) FROM dialog GROUP BY batch, split, status, saved),
        kept AS (SELECT * FROM tally WHERE dialogs OR turns)
        SELECT * FROM (SELECT * FROM counted EXCEPT SELECT * FROM kept)
        UNION ALL SELECT * FROM (SELECT * FROM kept EXCEPT SELECT * FROM counted)""",
    "a dialog has lost its text": "SELECT id FROM dialog WHERE id NOT IN (SELECT dialog FROM content)",
    "a dialog has lost its labels": """
        SELECT id FROM dialog WHERE head AND batch IN (SELECT id FROM batch WHERE complete)
        AND NOT EXISTS (SELECT 1 FROM revision WHERE revision.id = head AND revision.dialog = dialog.id)""",
}


def find_fault(db: SqliteDatabase, *, trusting: bool) -> str:
    """The first fault, or "". `trusting` skips a large file that has passed, if nothing has touched it since."""
    path = Path(db.database)
    stat, record = path.stat(), path.with_name(PASSED)
    is_large = stat.st_size >= TRUSTED_BYTES
    signature = json.dumps([stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]).encode()
    with suppress(OSError):
        if trusting and is_large and record.read_bytes() == signature:
            return ""
    fault = _first_fault(db)
    # Without the record, the next opening only takes longer.
    with suppress(OSError):
        if fault:
            record.unlink(missing_ok=True)
        elif is_large:
            record.write_bytes(signature)
    return fault


def _first_fault(db: SqliteDatabase) -> str:
    [(verdict,)] = db.execute_sql("PRAGMA integrity_check(1)").fetchall()
    if verdict != "ok":
        return str(verdict.splitlines()[-1])
    if db.pragma("user_version") == 0:
        return ""
    return next((fault for fault, query in _RULES.items() if db.execute_sql(query).fetchall()), "")
