"""Labeling as a team."""

from turnwise.storage.dialogs import DialogReader


class Teamwork(DialogReader):
    pass
