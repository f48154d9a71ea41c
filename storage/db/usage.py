"""Moved to `schema_edits`."""

from turnwise.storage.db.schema_edits import Clashes, Usage  # noqa: F401
