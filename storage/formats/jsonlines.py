"""JSON Lines, read a line at a time, which is quicker than looking for where each value ends."""

from collections.abc import Iterator
from typing import Any

from turnwise.storage import jsontext, limits
from turnwise.storage.errors import BadInput
from turnwise.storage.formats.jsonstream import JsonStream
from turnwise.storage.formats.sources import Source


def placed_values(source: Source) -> Iterator[tuple[str, Any]]:
    """What `JsonStream.values` gives. That takes over at the first line that is not one short, sound object."""
    name, decode = source.name, jsontext.DECODER.raw_decode
    with source.open_text() as stream:
        number = 0
        while line := stream.readline(limits.MEGABYTE):
            number += 1
            try:
                value, end = decode(line)
                is_sound = line[end:] == "\n" and line[0] == "{"
                if "\\" in line and ("\\ud" in line or "\\uD" in line):
                    jsontext.dumps(value).encode()  # which half a character fails
            except (ValueError, RecursionError, BadInput):
                is_sound = False
            if is_sound:
                yield f"{name}, line {number}", value
            elif line != "\n":
                yield from JsonStream(stream, name, start="\n" * (number - 1) + line).values()
                return
