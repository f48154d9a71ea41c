"""Size limits on what Turnwise reads. Each lies well above real use, and is checked before the work it bounds."""

MEGABYTE = 1024 * 1024

FILE_BYTES = 4096 * MEGABYTE  # a file of dialogs, or a zip's contents unpacked
WHOLE_FILE_CHARACTERS = 32 * MEGABYTE  # a schema or an entity table, which is read at once
DIALOG_CHARACTERS = 16 * MEGABYTE  # one dialog's JSON
ZIP_MEMBERS = 10_000
NESTING = 64
TURNS = 2_000
MESSAGE_CHARACTERS = 100_000
NAME_CHARACTERS = 1_000  # an id, a domain, a slot, an act, an intent or a dialog label
VALUE_CHARACTERS = 10_000
SLOTS = 2_000  # in a project, and so in one state
ACTS = 10_000  # each a domain, an act and a slot; in a project, and in one turn
INTENTS = 2_000  # in a project, and so in one turn
LABELS = 200  # names of dialog labels, in a project
LABEL_VALUES = 10_000  # that a project's dialog labels have in all
# Parsed, an item such as `{}` takes a hundred times its length, so length alone does not bound memory.
JSON_ITEMS = 2_000_000  # in one dialog, schema or entity table
TABLE_ROWS = 500_000  # in all the entity tables of an import
TABLE_CELLS = 2_000_000
TABLE_CHARACTERS = 64 * MEGABYTE  # of those cells, each with its column's name
ACTS_FILE_BYTES = 256 * MEGABYTE  # MultiWOZ's separate acts, which are held while its dialogs are read
