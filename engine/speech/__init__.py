"""Tracking the state of spoken dialogs from a recognizer's N-best lists."""
