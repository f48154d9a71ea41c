"""What the Metrics tab rests on: the proposals that models were judged by, and their edits on blind labels."""

STEP = (
    """CREATE TABLE judged (
        run INTEGER NOT NULL REFERENCES run ON DELETE CASCADE,
        dialog INTEGER NOT NULL REFERENCES dialog ON DELETE CASCADE,
        revision INTEGER NOT NULL, proposals TEXT NOT NULL, PRIMARY KEY (run, dialog))""",
    "CREATE INDEX judged_dialog ON judged (dialog)",
    """CREATE TABLE blindscore (
        revision INTEGER PRIMARY KEY REFERENCES revision ON DELETE CASCADE, model TEXT NOT NULL, time REAL NOT NULL,
        state INTEGER NOT NULL, blank_state INTEGER NOT NULL, acts INTEGER NOT NULL, blank_acts INTEGER NOT NULL)""",
    "CREATE INDEX revision_blind ON revision (id) WHERE blind",
    "CREATE INDEX point_name ON point (name, labeled)",
)
