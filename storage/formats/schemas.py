"""What `--schema` takes: a native schema, or a corpus's own."""

from pathlib import Path

from turnwise.storage.formats.corpora import convlab, dstc2, multiwoz22, schema_guided
from turnwise.storage.formats.io.json_values import at, whole_values
from turnwise.storage.formats.io.sources import Source
from turnwise.storage.formats.schema_file import read_schema
from turnwise.storage.schema import Schema

_CORPORA = (
    (multiwoz22.is_schema, multiwoz22.read_schema),
    (schema_guided.is_schema, schema_guided.read_schema),
    (convlab.is_schema, convlab.read_schema),
    (dstc2.is_schema, dstc2.read_schema),
)


def read_any_schema(path: Path, notes: list[str]) -> Schema:
    text = Source.of_file(path).read_whole()
    values = whole_values(text, str(path)) if text.lstrip().startswith(("{", "[")) else []
    for recognises, read in _CORPORA:
        with at(str(path)):
            if len(values) == 1 and recognises(values[0]):
                return read(values[0])
    # The native reader parses the file again, and two parsed copies of a large one would be too much memory.
    del text, values
    return read_schema(path, notes)
