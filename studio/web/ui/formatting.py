"""Moved to studio/formatting.py."""

from turnwise.studio.formatting import *  # noqa: F403
