"""Format 4: second labelings, reviews and flags."""

STEP: tuple[str, ...] = ()
