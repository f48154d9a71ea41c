"""The SQLite store: one repository for each subject, composed by `store.py`."""
