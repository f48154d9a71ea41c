"""How far the reading of some files has come, by the place in whichever is open."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import IO

from turnwise.storage.formats.sources import Source

Listener = Callable[[str, float], None]


class Meter:
    def __init__(self, sources: Sequence[Source], listener: Listener | None) -> None:
        self._listener = listener
        *starts, total = accumulate((source.size for source in sources), initial=0)
        self._starts = {source.name: start for source, start in zip(sources, starts, strict=True)}
        self._total = max(total, 1)
        self._open: list[tuple[Source, IO[bytes]]] = []
        self._last: Source | None = None

    def watching(self, source: Source) -> Source:
        def open_bytes() -> IO[bytes]:
            stream = source.open_bytes()
            self._open = [*(pair for pair in self._open if not pair[1].closed), (source, stream)]
            self._last = source
            return stream

        return replace(source, open_bytes=open_bytes)

    def tell(self, stage: str, fraction: float | None = None) -> None:
        """`fraction` is of the current file. Without it, nothing is told while no file is open."""
        if not self._listener or not self._last:
            return
        if fraction is not None:
            source, done = self._last, fraction * self._last.size
        elif reading := next((pair for pair in reversed(self._open) if not pair[1].closed), None):
            source, done = reading[0], reading[1].tell()
        else:
            return
        self._listener(stage, min((self._starts[source.name] + done) / self._total, 1.0))
