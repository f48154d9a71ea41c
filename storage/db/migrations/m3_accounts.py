"""Format 3: accounts."""

STEP: tuple[str, ...] = (
    """CREATE TABLE account (
        folded TEXT PRIMARY KEY, name TEXT NOT NULL, role TEXT NOT NULL CHECK (role IN ('annotator', 'admin')),
        hash TEXT NOT NULL, added TEXT NOT NULL) WITHOUT ROWID""",
)
