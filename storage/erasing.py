"""Deleting dialogs for good."""

from turnwise.storage.dialogs import DialogReader


class Erasing(DialogReader):
    pass
