"""Turnwise: a labeling studio for task-oriented dialogs."""

__version__ = "0.1.0"
