"""The failures that Turnwise expects. Their messages are written for the user."""


class TurnwiseError(Exception):
    """An expected failure: shown without a traceback. A command exits 1."""


class BadInput(TurnwiseError):
    """A file, flag or setting is wrong, and nothing was changed. A command exits 2."""


class NotReady(TurnwiseError):
    """Something that must come first is missing: labels, a trained model or pretrained weights."""


class Busy(TurnwiseError):
    """Another process holds the lock that this work needs."""


class DamagedDatabase(TurnwiseError):
    """The database's file is corrupt, so nothing read from it can be trusted."""


class StaleSave(TurnwiseError):
    """The dialog got a newer revision after the annotator opened it."""
