"""Format 4: second labelings, reviews and flags."""

STEP = (
    """CREATE TABLE pair (
        dialog INTEGER PRIMARY KEY REFERENCES dialog ON DELETE CASCADE, author TEXT, first INTEGER, second INTEGER,
        offered TEXT)""",
    "CREATE INDEX pair_second_author ON pair (second, author)",
    """CREATE TABLE settlement (
        revision INTEGER PRIMARY KEY REFERENCES revision ON DELETE CASCADE, author TEXT NOT NULL,
        time TEXT NOT NULL)""",
    """CREATE TABLE flag (
        id INTEGER PRIMARY KEY AUTOINCREMENT, dialog INTEGER NOT NULL REFERENCES dialog ON DELETE CASCADE,
        turn INTEGER, author TEXT NOT NULL, time TEXT NOT NULL, comment TEXT NOT NULL,
        resolved_by TEXT, resolved_at TEXT, answer TEXT NOT NULL DEFAULT '')""",
    "CREATE INDEX flag_dialog ON flag (dialog)",
    "CREATE INDEX flag_resolved ON flag (resolved_by, dialog)",
)
