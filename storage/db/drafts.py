"""Moved to `revisions`."""

from turnwise.storage.db.revisions import Draft  # noqa: F401
