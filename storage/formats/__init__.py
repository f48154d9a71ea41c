"""File formats, one a module. A file's content says which it is, never its name."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path

from turnwise.storage.errors import BadInput
from turnwise.storage.formats import convlab, crosswoz, dstc2, multiwoz, native, schema_guided
from turnwise.storage.formats.jsonstream import check_unwrapped, open_json
from turnwise.storage.formats.sources import NotUnicode, Source, unpacked
from turnwise.storage.records import Dialog
from turnwise.storage.schema import Ontology, Schema


@dataclass(frozen=True)
class Reader:
    name: str
    recognises: Callable[[Source], bool]
    # Given its own files and all those of their archive or folder, yields each dialog with its place.
    read: Callable[[Sequence[Source], Sequence[Source]], Iterator[tuple[str, Dialog]]]
    # Describes the slots and acts that labels turn out to use.
    implied: Schema = Schema()
    # Whether a file is one that the corpus keeps beside its dialogs, and this reader makes use of.
    uses: Callable[[Source], bool] = lambda _: False
    # Given the files that it uses and the domains that the dialogs say they are in, the corpus's schema and tables.
    bundled: Callable[[Sequence[Source], Collection[str], list[str]], Ontology] | None = None


_DSTC2 = Reader("DSTC2", dstc2.recognises, dstc2.read, uses=dstc2.uses, bundled=dstc2.bundled)
# Those whose corpus is one object come first, or the others would search all of it for "turns".
READERS = (
    Reader("MultiWOZ 2.0 or 2.1", multiwoz.recognises, multiwoz.read, multiwoz.IMPLIED, multiwoz.uses),
    Reader("CrossWOZ", crosswoz.recognises, crosswoz.read, crosswoz.IMPLIED),
    _DSTC2,
    Reader(
        "Schema-Guided",
        schema_guided.recognises,
        schema_guided.read,
        schema_guided.IMPLIED,
        schema_guided.uses,
        schema_guided.bundled,
    ),
    Reader(
        "ConvLab's unified format", convlab.recognises, convlab.read, convlab.IMPLIED, convlab.uses, convlab.bundled
    ),
    Reader('its own JSON Lines ({"turns": [{"user": …, "system": …}]} on each line)', native.recognises, native.read),
)


@dataclass(frozen=True)
class Findings:
    """What files hold besides dialogs, gathered while they are read."""

    notes: list[str] = field(default_factory=list)
    implied: dict[str, Schema] = field(default_factory=dict)
    bundled: list[Ontology] = field(default_factory=list)


def read_dialogs(path: Path | str) -> Iterator[Dialog]:
    """The dialogs of a file, an archive or a folder, in order. Their split is None unless the content gives one."""
    return (dialog for _, dialog in read_placed(Path(path)))


def read_placed(path: Path, found: Findings | None = None) -> Iterator[tuple[str, Dialog]]:
    """Each dialog with its place."""
    with unpacked(path) as sources:
        detected = [(source, _detect(source, alone=len(sources) == 1)) for source in sources]
        readers = [reader for reader in READERS if any(reader is each for _, each in detected)]
        if not readers:
            what = "is a folder with no file in a format I know" if path.is_dir() else "is not a format I know"
            *others, last = (reader.name for reader in READERS)
            raise BadInput(
                f"{path} {what}. Turnwise reads {', '.join(others)} and {last}, zipped or not. "
                "A schema goes after --schema, and entity tables after --tables."
            )
        domains: set[str] = set()
        spoken = False
        for reader, run in groupby((pair for pair in detected if pair[1]), lambda pair: pair[1]):
            assert reader
            for place, dialog in reader.read([source for source, _ in run], sources):
                domains.update(schema_guided.services(dialog))
                spoken = spoken or any(turn.nbest for turn in dialog.turns)
                yield place, dialog
        if found is None:
            return
        rest = [source for source, reader in detected if not reader]
        for reader in readers:
            found.implied[reader.name] = reader.implied
            if reader.bundled:
                found.bundled.append(reader.bundled(list(filter(reader.uses, rest)), domains, found.notes))
        if spoken:
            # Spoken systems share these names, and a native file has no room for their roles.
            found.implied[_DSTC2.name] = Schema(roles=dstc2.ROLES)
        if unused := [source.filename for source in rest if not any(reader.uses(source) for reader in readers)]:
            found.notes.append(f"{path}: no dialogs in {', '.join(unused[:20])}{' and more' if unused[20:] else ''}.")


def _detect(source: Source, *, alone: bool) -> Reader | None:
    # Some of what corpora keep beside their dialogs is not valid JSON, or is too large or too plentiful to parse.
    if not alone and (multiwoz.is_companion(source) or dstc2.uses(source)):
        return None
    if dstc2.is_log(source):
        return _DSTC2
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
    return next((reader for reader in READERS if reader.recognises(source)), None)


def drop_labels(dialog: Dialog) -> Dialog:
    """The dialog without its labels, or anything that a reader kept from them."""
    annotations = (multiwoz.ANNOTATIONS, convlab.ANNOTATIONS, native.RESERVED)
    turns = []
    for turn in dialog.without_labels().turns:
        extra = {key: item for key, item in turn.extra.items() if key not in annotations}
        if nbest := turn.extra.get(native.RESERVED, {}).get("nbest"):
            extra[native.RESERVED] = {"nbest": nbest}
        turns.append(replace(turn, extra=extra))
    extra = {key: item for key, item in dialog.extra.items() if key != convlab.ANNOTATIONS}
    return replace(dialog, turns=tuple(turns), meta=multiwoz.without_goal(dialog.meta), extra=extra)
