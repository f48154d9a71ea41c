"""Format 2: the queue's random and informative orders, and suspect labels."""

STEP = (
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
