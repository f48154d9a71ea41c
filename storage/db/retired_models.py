"""Moved to `runs`."""

from turnwise.storage.db.runs import Superseded  # noqa: F401
