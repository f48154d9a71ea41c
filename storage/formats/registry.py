"""The readers, and which of them a file is for."""

import io
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path
from typing import IO

from turnwise.storage import limits
from turnwise.storage.errors import BadInput, Remedy
from turnwise.storage.formats import native, spreadsheet
from turnwise.storage.formats.corpora import convlab, crosswoz, dstc2, multiwoz, multiwoz22, schema_guided
from turnwise.storage.formats.corpora import multiwoz as multiwoz_files
from turnwise.storage.formats.io import workbooks
from turnwise.storage.formats.io.json_values import check_unwrapped, open_json
from turnwise.storage.formats.io.sources import NotUnicode, Source
from turnwise.storage.formats.logs import chats, tables, transcripts
from turnwise.storage.formats.logs.layout import LogJob
from turnwise.storage.records import Dialog
from turnwise.storage.schema import Ontology, Schema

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


_CORPUS_KEYS = re.compile(r'"(?:turns|log|usr|sys)"')
_START_BYTES = 2 * limits.MEGABYTE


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


DSTC2 = Reader("DSTC2", dstc2.recognises, dstc2.read, uses=dstc2.uses, bundled=dstc2.bundled)
# Those whose corpus is one object come first, or the others would search all of it for "turns".
READERS = (
    Reader(
        "MultiWOZ 2.0 or 2.1",
        multiwoz.recognises,
        multiwoz.read,
        multiwoz.IMPLIED,
        multiwoz.uses,
        multiwoz_files.bundled,
    ),
    Reader("CrossWOZ", crosswoz.recognises, crosswoz.read, crosswoz.IMPLIED),
    DSTC2,
    Reader(
        "MultiWOZ 2.2",
        multiwoz22.recognises,
        multiwoz22.read,
        multiwoz.IMPLIED,
        multiwoz22.uses,
        multiwoz22.bundled,
    ),
    Reader(
        "Schema-Guided",
        schema_guided.recognises,
        schema_guided.read,
        schema_guided.IMPLIED,
        schema_guided.uses,
        schema_guided.bundled,
    ),
    Reader(
        "ConvLab's unified format",
        lambda source: convlab.recognises(source) and not chats.has_other_speakers(source),
        convlab.read,
        convlab.IMPLIED,
        convlab.uses,
        convlab.bundled,
    ),
    Reader(
        "native JSON Lines",
        lambda source: native.recognises(source) and not chats.has_messages_as_turns(source),
        native.read,
    ),
)


@dataclass(frozen=True)
class LogReader:
    name: str
    # The last argument says that nothing else fits: then a near miss is taken, so that reading can say what it lacks.
    recognises: Callable[[Source, LogJob, bool], bool]
    read: Callable[[Source, LogJob], Iterator[tuple[str, Dialog]]]


_CHATS = LogReader("chats in JSON", chats.recognises, chats.read)
LOG_READERS = (
    _CHATS,
    LogReader(
        "Turnwise's CSV export",
        lambda source, job, _: not job.layout.columns and spreadsheet.recognises(source),
        lambda source, job: spreadsheet.read([source], job.notes),
    ),
    LogReader("logs in CSV, TSV or Excel", tables.recognises, tables.read),
    LogReader('"User: …" transcripts', transcripts.recognises, transcripts.read),
)


def detect(sources: Sequence[Source], job: LogJob, path: Path) -> list[Reader | LogReader | None]:
    """Each file's reader. It is an error if none has one."""
    alone = len(sources) == 1
    readers: list[Reader | LogReader | None] = []
    for source in sources:
        try:
            readers.append(_detect(source, alone=alone))
        except BadInput:
            # A transcript may open with "[", and chats may all stand under one key, beyond the limit for a dialog.
            if not (reader := _detect_log(source, job, lenient=False, quiet=True)):
                raise
            readers.append(reader)
    # What lies beside a corpus or a native file may well quote a dialog, or be a table with a log's headers.
    if not any(isinstance(reader, Reader) for reader in readers):
        pairs = zip(sources, readers, strict=True)
        readers = [reader or _detect_log(source, job, lenient=False, quiet=not alone) for source, reader in pairs]
    if not any(readers):
        readers = [_detect_log(source, job, lenient=True, quiet=not alone) for source in sources]
    if not any(readers):
        what = "is a folder with no file in a format I know" if path.is_dir() else "is not a format I know"
        *others, last = [reader.name for reader in LOG_READERS] + [reader.name for reader in READERS]
        raise BadInput(
            f"{path} {what}. Turnwise reads {'; '.join(others)}; and {last}, zipped or not. "
            f"{Remedy.IMPORT_AS_SCHEMA_OR_TABLES}"
        )
    return readers


def _detect(source: Source, *, alone: bool) -> Reader | None:
    # Some of what corpora keep beside their dialogs is not valid JSON, or is too large or too plentiful to parse.
    if not alone and (multiwoz.is_companion(source) or dstc2.uses(source)):
        return None
    if dstc2.is_log(source):
        return DSTC2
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
    if opening == "{" and source.size > _START_BYTES and not _has_corpus_keys(source):
        return None
    return next((reader for reader in READERS if reader.recognises(source)), None)


def _has_corpus_keys(source: Source) -> bool:
    """Each reader would parse a long first value anew, to learn what one search shows."""
    with source.open_text() as text:
        start = text.read(64 * 1024)
        return bool(_CORPUS_KEYS.search(start) or _CORPUS_KEYS.search(start + text.read(limits.DIALOG_CHARACTERS)))


def _detect_log(source: Source, job: LogJob, *, lenient: bool, quiet: bool) -> LogReader | None:
    """If no reader takes the file, the first one's reason for failing on it is raised, unless `quiet`."""
    failure: BadInput | None = None
    start = source if source.size <= _START_BYTES or workbooks.is_office(source) else _start(source)
    # Prose with commas passes for a table sooner than a table does for a transcript, so near misses go in reverse.
    for reader in reversed(LOG_READERS) if lenient else LOG_READERS:
        try:
            if reader.recognises(source if reader is _CHATS else start, job, lenient):
                return reader
        except NotUnicode as error:
            # JSON is tried as Unicode only, and a binary file is simply no format that we know.
            if reader is not _CHATS and not source.is_binary():
                # In a folder, a log with one spoiled character must be refused, and not passed over.
                if quiet and not lenient and _fits_mended(reader, source, job):
                    return reader
                failure = failure or error
        except BadInput as error:
            if workbooks.is_office(source) or not source.is_binary():
                failure = failure or error
    if failure and not quiet:
        raise failure
    return None


def _start(source: Source, *, mended: bool = False) -> Source:
    """The first lines as a file of their own, which spares a pass over all of a large one."""
    head = source.head(_START_BYTES)
    if mended:
        head = head.decode(errors="replace").encode()
    elif b"\x00" not in head[:1024]:
        head = head[: head.rfind(b"\n") + 1] or head
    return replace(source, open_bytes=lambda: io.BytesIO(head), size=len(head))


def _fits_mended(reader: LogReader, source: Source, job: LogJob) -> bool:
    try:
        return reader.recognises(_start(source, mended=True), job, False)
    except BadInput:
        return False
