"""Format 1: dialogs, revisions, the schema, leases, hypotheses and runs."""

APPLICATION_ID = 0x5475726E  # "Turn"

_COUNT_NEW = """
    INSERT INTO tally VALUES (NEW.batch, NEW.split, NEW.status, NEW.saved, 1, NEW.turns)
    ON CONFLICT (batch, split, status, saved) DO UPDATE SET dialogs = dialogs + 1, turns = turns + NEW.turns;"""
_UNCOUNT_OLD = """
    UPDATE tally SET dialogs = dialogs - 1, turns = turns - OLD.turns
    WHERE (batch, split, status, saved) = (OLD.batch, OLD.split, OLD.status, OLD.saved);"""

STEP = (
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
