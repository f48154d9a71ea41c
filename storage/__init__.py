"""Internal: plain records, the SQLite store and file formats."""
