"""The formats that Turnwise reads, and the detection of a file's format from its content.

To add a format, write a module with a `Reader` and list it in `READERS`. A kind of raw log goes in `LOG_READERS`.
"""

import io
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from turnwise.storage import limits
from turnwise.storage.errors import BadInput, Remedy
from turnwise.storage.formats import native, schema_file, spreadsheet
from turnwise.storage.formats.corpora import Reader, convlab, crosswoz, dstc2, multiwoz, multiwoz22, schema_guided
from turnwise.storage.formats.io import workbooks
from turnwise.storage.formats.io.json_values import at, check_unwrapped, open_json, whole_values
from turnwise.storage.formats.io.sources import NotUnicode, Source
from turnwise.storage.formats.logs import chats, tables, transcripts
from turnwise.storage.formats.logs.layout import LogJob
from turnwise.storage.records import Dialog
from turnwise.storage.schema import Schema

_CORPUS_KEYS = re.compile(r'"(?:turns|log|usr|sys)"')
_START_BYTES = 2 * limits.MEGABYTE


# The first that recognises a file reads it. Formats whose corpus is one JSON object come first, since the others
# would search all of that object for "turns".
READERS = (
    multiwoz.READER,
    crosswoz.READER,
    dstc2.READER,
    multiwoz22.READER,
    schema_guided.READER,
    convlab.READER,
    Reader(
        "native JSON Lines",
        lambda source: native.recognises(source) and not chats.has_messages_as_turns(source),
        native.read,
        annotation_keys=(native.RESERVED,),
        read_proposed=partial(native.read, proposals=True),
    ),
)


@dataclass(frozen=True)
class LogReader:
    """How to recognise and read one kind of raw log or spreadsheet, given the user's choices."""

    name: str
    # The last argument is true when no reader fits. A near miss is then accepted, so that `read` can say what it lacks.
    recognises: Callable[[Source, LogJob, bool], bool]
    read: Callable[[Source, LogJob], Iterator[tuple[str, Dialog]]]


_CHATS = LogReader("chats in JSON", chats.recognises, chats.read)
LOG_READERS = (
    _CHATS,
    LogReader(
        "Turnwise's CSV export",
        lambda source, job, _: not job.layout.columns and spreadsheet.recognises(source),
        lambda source, job: spreadsheet.read([source], job.notes, proposals=job.layout.proposals),
    ),
    LogReader("logs in CSV, TSV or Excel", tables.recognises, tables.read),
    LogReader('"User: …" transcripts', transcripts.recognises, transcripts.read),
)


def read_any_schema(path: Path, notes: list[str]) -> Schema:
    """Read a schema file in a corpus's own format, or else in the native one."""
    text = Source.of_file(path).read_whole()
    values = whole_values(text, str(path)) if text.lstrip().startswith(("{", "[")) else []
    for reader in READERS:
        with at(str(path)):
            if len(values) == 1 and reader.is_schema(values[0]):
                return reader.read_schema(values[0])
    # The native reader parses the file again, and two parsed copies of a large one would be too much memory.
    del text, values
    return schema_file.read_schema(path, notes)


def detect(sources: Sequence[Source], job: LogJob, path: Path) -> list[Reader | LogReader | None]:
    """Each file's reader, or None. Raises if no file has one."""
    alone = len(sources) == 1
    readers: list[Reader | LogReader | None] = []
    for source in sources:
        try:
            readers.append(_detect(source, alone=alone))
        except BadInput:
            # A log may fail as a corpus's JSON: a transcript can start with "[", and one key can hold all the chats.
            if not (reader := _detect_log(source, job, lenient=False, quiet=True)):
                raise
            readers.append(reader)
    # Files beside a corpus or a native file are not tried as logs: a README may well quote a dialog.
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
        return dstc2.READER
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
    """Whether the file could be a corpus at all. One search saves each reader from parsing a long first value."""
    with source.open_text() as text:
        start = text.read(64 * 1024)
        return bool(_CORPUS_KEYS.search(start) or _CORPUS_KEYS.search(start + text.read(limits.DIALOG_CHARACTERS)))


def _detect_log(source: Source, job: LogJob, *, lenient: bool, quiet: bool) -> LogReader | None:
    """The log reader for a file. If there is none, the first reader's error is raised, unless `quiet`."""
    failure: BadInput | None = None
    start = source if source.size <= _START_BYTES or workbooks.is_office(source) else _start(source)
    # Near misses are tried in reverse, since a transcript with commas looks like a table more often than the opposite.
    for reader in reversed(LOG_READERS) if lenient else LOG_READERS:
        try:
            if reader.recognises(source if reader is _CHATS else start, job, lenient):
                return reader
        except NotUnicode as error:
            # JSON is tried as Unicode only, and a binary file is simply no format that we know.
            if reader is not _CHATS and not source.is_binary():
                # In a folder, a log with one damaged character must get its reader, and so be refused and not skipped.
                if quiet and not lenient and _fits_despite_damage(reader, source, job):
                    return reader
                failure = failure or error
        except BadInput as error:
            if workbooks.is_office(source) or not source.is_binary():
                failure = failure or error
    if failure and not quiet:
        raise failure
    return None


def _start(source: Source, *, replace_errors: bool = False) -> Source:
    """The first lines as a source of their own, which saves a pass over a large file."""
    head = source.head(_START_BYTES)
    if replace_errors:
        head = head.decode(errors="replace").encode()
    elif b"\x00" not in head[:1024]:
        head = head[: head.rfind(b"\n") + 1] or head
    return replace(source, open_bytes=lambda: io.BytesIO(head), size=len(head))


def _fits_despite_damage(reader: LogReader, source: Source, job: LogJob) -> bool:
    try:
        return reader.recognises(_start(source, replace_errors=True), job, False)
    except BadInput:
        return False
