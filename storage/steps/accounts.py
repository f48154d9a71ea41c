"""Format 3: accounts."""

STEP: tuple[str, ...] = ()
