"""JSON Lines, read a line at a time, which is quicker than looking for where each value ends."""

from collections.abc import Callable, Iterator
from typing import Any

from turnwise.storage import jsontext, limits
from turnwise.storage.errors import BadInput
from turnwise.storage.formats.jsonstream import JsonStream, check_nesting
from turnwise.storage.formats.sources import Source

# After this many lines in a row, a shortcut is taken not to suit the file.
MOST_MISSES = 100
# `JsonStream` passes a longer run of blank lines much faster, and refuses an endless one.
MOST_BLANKS = 100


def placed_values(source: Source, shortcut: Callable[[str], Any]) -> Iterator[tuple[str, Any]]:
    """What `JsonStream.values` gives. That takes over at the first line that is not one short, sound object.

    What `shortcut` makes of a line stands for its value, unless it is None.
    """
    name, decode = source.name, jsontext.DECODER.raw_decode
    with source.open_text() as stream:
        number = misses = blanks = 0
        while line := stream.readline(limits.MEGABYTE):
            number += 1
            blanks = blanks + 1 if line == "\n" else 0
            if 0 < blanks <= MOST_BLANKS:
                continue
            if misses < MOST_MISSES:
                if (value := shortcut(line)) is not None:
                    yield f"{name}, line {number}", value
                    misses = 0
                    continue
                misses += 1
            try:
                value, end = decode(line)
                is_sound = line[end:] == "\n" and line[0] == "{"
                if "\\" in line and ("\\ud" in line or "\\uD" in line):
                    check_nesting(value)
                    jsontext.dumps(value).encode()  # which half a character fails
            except (ValueError, RecursionError, BadInput):
                is_sound = False
            if is_sound:
                yield f"{name}, line {number}", value
            else:
                yield from JsonStream(stream, name, start=line, line=number).values()
                return
