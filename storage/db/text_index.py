"""Moved to `search`."""

from turnwise.storage.db.search import TextIndex  # noqa: F401
