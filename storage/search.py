"""Finding dialogs."""

from turnwise.storage.dialogs import DialogReader


class Search(DialogReader):
    pass
