"""The statements that build the database, one module a format. A released step never changes: add another."""
