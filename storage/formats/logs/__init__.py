"""Readers of raw logs, which have no labels.

Each reader yields excerpts of conversations (`messages.py`), and `assembly.py` makes dialogs of them. A known program's
export is read by its maker's rules, in `help_desks.py`, `messengers.py`, `bots.py` and `labeling_tools.py`. Any other
table or JSON is read by the usual names of its fields, in `general.py`. Text is read by `transcripts.py`.
"""
