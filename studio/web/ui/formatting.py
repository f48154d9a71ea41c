"""Moved to studio/formatting.py."""

from turnwise.studio.formatting import MODEL_NAMES, ago, authors, disagreement, duration, percent, subject_words

__all__ = ["MODEL_NAMES", "ago", "authors", "disagreement", "duration", "percent", "subject_words"]
