"""Format 5: renamed and merged names."""

STEP: tuple[str, ...] = ()
