"""Readers of the published dialog corpora, one module a format. Each ends with its `READER`."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from turnwise.storage.formats.io.sources import Source
from turnwise.storage.records import Dialog
from turnwise.storage.schema import Ontology, Schema


@dataclass(frozen=True)
class Reader:
    """How to recognise and read one format of labeled dialogs. Only the first three fields are required."""

    name: str
    recognises: Callable[[Source], bool]
    # Takes the files that it recognised, and all those of their archive or folder. Yields each dialog with its place.
    read: Callable[[Sequence[Source], Sequence[Source]], Iterator[tuple[str, Dialog]]]
    # What is known of the corpus's slots and acts. It is applied to those that the labels use.
    implied: Schema = Schema()
    # Whether a file beside the dialogs is one that `read` or `bundled` needs.
    uses: Callable[[Source], bool] = lambda _: False
    # Takes the files that it uses, the dialogs' domains and a list for notes. Returns the corpus's schema and tables.
    bundled: Callable[[Sequence[Source], Collection[str], list[str]], Ontology] | None = None
    # Whether some parsed JSON is the corpus's own schema file, and how to read that.
    is_schema: Callable[[Any], bool] = lambda _: False
    read_schema: Callable[[Any], Schema] = lambda _: Schema()
    # The keys of `Turn.extra` under which it keeps annotations. They are dropped together with the labels.
    annotation_keys: tuple[str, ...] = ()
    # As `read`, with proposals in place of missing labels, for a format that has them.
    read_proposed: Callable[[Sequence[Source], Sequence[Source]], Iterator[tuple[str, Dialog]]] | None = None
