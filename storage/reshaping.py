"""Editing the schema."""

from turnwise.storage.dialogs import DialogReader


class Reshaping(DialogReader):
    pass
