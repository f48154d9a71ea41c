"""File formats, one a module. A file's content says which it is, never its name."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from turnwise.storage.errors import BadInput
from turnwise.storage.formats import multiwoz, native
from turnwise.storage.formats.jsonstream import check_unwrapped, open_json
from turnwise.storage.formats.sources import NotUnicode, Source, unpacked
from turnwise.storage.records import Dialog
from turnwise.storage.schema import Schema


@dataclass(frozen=True)
class Reader:
    name: str
    recognises: Callable[[Source], bool]
    # Given the file and all the files of its zip, yields each dialog with its place.
    read: Callable[[Source, Sequence[Source]], Iterator[tuple[str, Dialog]]]
    implied: Schema = Schema()


READERS = (
    Reader("MultiWOZ 2.0 or 2.1", multiwoz.recognises, multiwoz.read, multiwoz.IMPLIED),
    Reader(
        'Turnwise\'s JSON Lines ({"turns": [{"user": …, "system": …}]} on each line)', native.recognises, native.read
    ),
)


def read_dialogs(path: Path | str) -> Iterator[Dialog]:
    """The dialogs of a file or zip, in order. Their split is None unless the content gives one."""
    return (dialog for _, _, dialog in read_placed(Path(path), []))


def read_placed(path: Path, notes: list[str]) -> Iterator[tuple[Reader, str, Dialog]]:
    """Each dialog with its format and its place. `notes` is told which files of a zip held no dialogs."""
    with unpacked(path) as sources:
        readers = [_detect(source, alone=len(sources) == 1) for source in sources]
        if not any(readers):
            known = " and ".join(reader.name for reader in READERS)
            raise BadInput(
                f"{path} is not a format I know. Turnwise reads {known}, zipped or not. "
                "A schema goes after --schema, and entity tables after --tables."
            )
        if others := [source.filename for source, reader in zip(sources, readers, strict=True) if not reader]:
            notes.append(f"{path}: no dialogs in {', '.join(others[:20])}{' and more' if others[20:] else ''}.")
        for source, reader in zip(sources, readers, strict=True):
            if reader:
                yield from ((reader, place, dialog) for place, dialog in reader.read(source, sources))


def _detect(source: Source, *, alone: bool) -> Reader | None:
    try:
        with open_json(source) as stream:
            opening = stream.peek()
        if alone:
            with source.open_text() as text:
                check_unwrapped(text.read(4096), source.name)
    except NotUnicode:
        if source.head().lstrip()[:1] in (b"{", b"["):
            raise
        return None
    if alone and not opening:
        raise BadInput(f"{source.name} is empty.")
    # MultiWOZ's zip has entity tables that are not valid JSON, and files of acts that are too large to parse whole.
    if not alone and multiwoz.is_companion(source):
        return None
    return next((reader for reader in READERS if reader.recognises(source)), None)


def drop_labels(dialog: Dialog) -> Dialog:
    """The dialog without its labels, or anything that a reader kept from them."""
    turns = []
    for turn in dialog.without_labels().turns:
        extra = {key: item for key, item in turn.extra.items() if key not in (multiwoz.ANNOTATIONS, native.RESERVED)}
        if nbest := turn.extra.get(native.RESERVED, {}).get("nbest"):
            extra[native.RESERVED] = {"nbest": nbest}
        turns.append(replace(turn, extra=extra))
    return replace(dialog, turns=tuple(turns), meta=multiwoz.without_goal(dialog.meta))
