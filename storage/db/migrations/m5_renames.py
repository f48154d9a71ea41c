"""Format 5: renamed and merged names. A name is unique only among the rows that no rename has retired."""

STEP = (
    """CREATE TABLE renaming (
        id INTEGER PRIMARY KEY AUTOINCREMENT, old TEXT NOT NULL, new TEXT NOT NULL, merged INTEGER NOT NULL,
        version INTEGER NOT NULL, author TEXT NOT NULL, time TEXT NOT NULL, undone INTEGER NOT NULL,
        replaced TEXT NOT NULL)""",
    """CREATE TABLE new_slot (
        id INTEGER PRIMARY KEY AUTOINCREMENT, domain TEXT NOT NULL, name TEXT NOT NULL, spec TEXT NOT NULL DEFAULT '{}',
        listed INTEGER NOT NULL, batch INTEGER REFERENCES batch, retired INTEGER NOT NULL DEFAULT 0,
        UNIQUE (domain, name, retired))""",
    "INSERT INTO new_slot SELECT *, 0 FROM slot",
    "DROP TABLE slot",
    "ALTER TABLE new_slot RENAME TO slot",
    """CREATE TABLE new_act (
        id INTEGER PRIMARY KEY AUTOINCREMENT, domain TEXT NOT NULL, name TEXT NOT NULL, slot TEXT NOT NULL,
        listed INTEGER NOT NULL, batch INTEGER REFERENCES batch, retired INTEGER NOT NULL DEFAULT 0,
        UNIQUE (domain, name, slot, retired))""",
    "INSERT INTO new_act SELECT *, 0 FROM act",
    "DROP TABLE act",
    "ALTER TABLE new_act RENAME TO act",
    "INSERT INTO counter VALUES ('reshaped', 0)",
)
