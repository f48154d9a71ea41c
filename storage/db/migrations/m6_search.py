"""Format 6: finding dialogs by slot, by annotator and by a model's doubt. Their words are indexed in another file."""

# These read the current labels of the rows `d`, as `Vocabulary.write_labels` wrote them.
_TURNS = "FROM {dialogs} AS d JOIN revision AS r ON r.id = d.head, json_each(r.labels) AS turn"
_MENTIONS = f"""
    INSERT INTO mention SELECT DISTINCT json_extract(pair.value, '$[0]'), d.id
    {_TURNS}, json_each(turn.value, '$[0]') AS pair WHERE pair.type = 'array'"""
_STAMPS = f"""
    INSERT INTO labeler SELECT json_extract(turn.value, '$[2][0]') AS who, d.id
    {_TURNS} WHERE who != '' ON CONFLICT DO NOTHING"""
_CHANGED = "(SELECT NEW.id AS id, NEW.head AS head)"

STEP = (
    # Without its case-folded copy of the text, a project is half the size.
    """CREATE TABLE bodies (dialog INTEGER PRIMARY KEY REFERENCES dialog ON DELETE CASCADE, body TEXT NOT NULL)""",
    "INSERT INTO bodies SELECT dialog, body FROM content",
    "DROP TABLE content",
    "ALTER TABLE bodies RENAME TO content",
    "INSERT INTO counter VALUES ('purges', 0)",
    """CREATE TABLE mention (
        slot INTEGER NOT NULL, dialog INTEGER NOT NULL REFERENCES dialog ON DELETE CASCADE,
        PRIMARY KEY (dialog, slot)) WITHOUT ROWID""",
    """CREATE TABLE labeler (
        author TEXT NOT NULL, dialog INTEGER NOT NULL REFERENCES dialog ON DELETE CASCADE,
        PRIMARY KEY (dialog, author)) WITHOUT ROWID""",
    """CREATE TABLE doubt (
        dialog INTEGER PRIMARY KEY REFERENCES dialog ON DELETE CASCADE, model TEXT NOT NULL,
        doubts INTEGER NOT NULL)""",
    _MENTIONS.format(dialogs="dialog"),
    "INSERT INTO labeler SELECT DISTINCT author, dialog FROM revision WHERE author != ''",
    _STAMPS.format(dialogs="dialog"),
    "CREATE INDEX mention_slot ON mention (slot, dialog)",
    "CREATE INDEX labeler_author ON labeler (author, dialog)",
    # An import writes these rows itself for the dialogs that it adds, which is quicker than parsing their labels again.
    f"""CREATE TRIGGER finding_head AFTER UPDATE OF head ON dialog BEGIN
        DELETE FROM mention WHERE dialog = NEW.id;
        DELETE FROM doubt WHERE dialog = NEW.id;
        {_MENTIONS.format(dialogs=_CHANGED)};
        {_STAMPS.format(dialogs=_CHANGED)};
    END""",
    """CREATE TRIGGER finding_author AFTER INSERT ON revision WHEN NEW.author != '' BEGIN
        INSERT INTO labeler VALUES (NEW.author, NEW.dialog) ON CONFLICT DO NOTHING;
    END""",
)
