"""Format 8: marks that tie the log to its database, drafts, names in any case, and blind test dialogs."""

STEP = (
    "CREATE TABLE writemark (previous TEXT NOT NULL, current TEXT NOT NULL)",
    f"INSERT INTO writemark VALUES ('turnwise-write-{0:032}', 'turnwise-write-{0:032}')",
    """CREATE TABLE recusal (
        dialog INTEGER NOT NULL REFERENCES dialog ON DELETE CASCADE, person TEXT NOT NULL,
        PRIMARY KEY (dialog, person)) WITHOUT ROWID""",
    """CREATE TABLE draft (
        annotator TEXT NOT NULL, name TEXT NOT NULL, dialog INTEGER NOT NULL REFERENCES dialog ON DELETE CASCADE,
        time REAL NOT NULL, body TEXT NOT NULL, PRIMARY KEY (annotator, name))""",
    "CREATE INDEX draft_dialog ON draft (dialog)",
    # These scores were a cache, and the test split's figure replaces them.
    "DROP TABLE blindscore",
    "DROP INDEX revision_blind",
    "UPDATE pair SET author = fold(author) WHERE author IS NOT NULL",
    "UPDATE pair SET offered = fold(offered) WHERE offered IS NOT NULL",
    # Where one person made both labelings under two spellings, the dialog still needs a second labeler.
    """UPDATE pair SET second = NULL, offered = NULL
        WHERE author = (SELECT fold(author) FROM revision WHERE id = pair.second)""",
    # The new default is no change to the settings file, so it must not overrule a choice made in the Review tab.
    """UPDATE document SET body = json_set(body, '$.set.blind', NULL)
        WHERE kind = 'team' AND json_extract(body, '$.set.blind') = 'off'
        AND json_extract(body, '$.chosen.blind') != 'off'""",
)
