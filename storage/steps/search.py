"""Format 6: the search index."""

STEP: tuple[str, ...] = ()
