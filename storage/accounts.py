"""Who may log in, and in which role."""

from turnwise.storage.dialogs import DialogReader


class Accounts(DialogReader):
    pass
