"""Choosing what people look at next: which dialogs to label, and which labels to check."""
