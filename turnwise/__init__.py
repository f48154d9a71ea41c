"""Turnwise: a labeling studio for task-oriented dialogs."""
