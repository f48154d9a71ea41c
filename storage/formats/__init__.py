"""Reading dialogs from files in any format. A file's content decides its format, never its name."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from itertools import accumulate, groupby
from pathlib import Path
from typing import IO

from turnwise.storage.errors import BadInput, Remedy
from turnwise.storage.formats import native, spellings
from turnwise.storage.formats.corpora import Reader, convlab, dstc2, multiwoz, schema_guided
from turnwise.storage.formats.io import archives
from turnwise.storage.formats.io.sources import Source, unpacked
from turnwise.storage.formats.logs.layout import Layout, LogJob, Survey
from turnwise.storage.formats.logs.speakers import usual_side
from turnwise.storage.formats.registry import READERS, LogReader, detect
from turnwise.storage.records import Dialog
from turnwise.storage.schema import Ontology, Schema

# Called with a stage's name and how much of it is done, from 0 to 1.
Listener = Callable[[str, float], None]

_DIALOGS_A_REPORT = 64
_ANNOTATION_KEYS = {spellings.KEY, *(key for reader in READERS for key in reader.annotation_keys)}


@dataclass(frozen=True)
class Findings:
    """What the files hold besides dialogs, collected while they are read."""

    notes: list[str] = field(default_factory=list)
    implied: dict[str, Schema] = field(default_factory=dict)
    bundled: list[Ontology] = field(default_factory=list)
    formats: list[str] = field(default_factory=list)
    survey: Survey = field(default_factory=Survey)


def read_dialogs(path: Path | str, layout: Layout | None = None) -> Iterator[Dialog]:
    """The dialogs of a file, an archive or a folder, in order. Their split is None unless the content gives one."""
    return (dialog for _, dialog in read_placed(Path(path), layout=layout))


def together(paths: Sequence[Path]) -> list[tuple[Path, list[Path]]]:
    """Group the paths for `read_placed`: each alone, or all as one if they are a corpus's separate files."""
    if len(paths) > 1 and all(map(Path.is_file, paths)):
        sources = list(map(Source.of_file, paths))
        has_companion = any(reader.uses(source) for reader in READERS for source in sources)
        if has_companion and not any(archives.is_archive(source.head(archives.HEAD_BYTES)) for source in sources):
            return [(paths[0], list(paths[1:]))]
    return [(path, []) for path in paths]


def read_placed(
    path: Path,
    found: Findings | None = None,
    *,
    along: Sequence[Path] = (),
    layout: Layout | None = None,
    listener: Listener | None = None,
    most_rows: int | None = None,
) -> Iterator[tuple[str, Dialog]]:
    """Each dialog with its place in the files, for messages.

    `along` are more files of the same corpus. `found` collects notes, schemas and tables. `most_rows` cuts a log short.
    """
    with nullcontext([*map(Source.of_file, (path, *along))]) if along else unpacked(path) as unread:
        layout, progress, findings = layout or Layout(), _Progress(unread, listener), found or Findings()
        job = LogJob(layout, findings.notes, findings.survey, most_rows, progress.tell)
        sources = [replace(source, encoding=layout.encoding) for source in map(progress.watching, unread)]
        detected = list(zip(sources, detect(sources, job, path), strict=True))
        readers = [reader for reader in READERS if any(reader is each for _, each in detected)]
        rest = [source for source, reader in detected if not reader]
        unused = [source for source in rest if not any(reader.uses(source) for reader in readers)]
        if along and unused:
            raise BadInput(
                f"{unused[0].name} is not a format I know, nor a part of the other files' corpus. "
                f"{Remedy.IMPORT_AS_SCHEMA_OR_TABLES}"
            )
        domains: set[str] = set()
        spoken = False
        for reader, run in groupby((pair for pair in detected if pair[1]), lambda pair: pair[1]):
            assert reader
            if reader.name not in findings.formats:
                findings.formats.append(reader.name)
            is_corpus = isinstance(reader, Reader) and reader.bundled
            for count, placed in enumerate(_read(reader, [source for source, _ in run], sources, job)):
                dialog = placed[1]
                if not count:
                    _note_unread_answers(*placed, job.notes)
                if is_corpus:
                    domains.update(schema_guided.services(dialog))
                for turn in dialog.turns:
                    if turn.nbest:
                        spoken = True
                if not count % _DIALOGS_A_REPORT:
                    progress.tell("Importing")
                yield placed
        if found is None:
            return
        for reader in readers:
            found.implied[reader.name] = reader.implied
            if reader.bundled:
                found.bundled.append(reader.bundled(list(filter(reader.uses, rest)), domains, found.notes))
        if spoken:
            # A native file cannot declare the roles of its N-best acts, and spoken systems share DSTC2's names.
            found.implied[dstc2.READER.name] = Schema(roles=dstc2.ROLES)
        if names := [source.filename for source in unused]:
            advice = " If one is a raw log, import it by itself." if readers else ""
            listed = f"{', '.join(names[:20])}{' and more' if names[20:] else ''}"
            found.notes.append(f"{path}: no dialogs in {listed}.{advice}")


class _Progress:
    """Reports how far the reading is, from the position in the file that is open."""

    def __init__(self, sources: Sequence[Source], listener: Listener | None) -> None:
        self._listener = listener
        *starts, total = accumulate((source.size for source in sources), initial=0)
        self._starts = {source.name: start for source, start in zip(sources, starts, strict=True)}
        self._total = max(total, 1)
        self._open: list[tuple[Source, IO[bytes]]] = []
        self._last: Source | None = None

    def watching(self, source: Source) -> Source:
        """The source, with its streams tracked."""

        def open_bytes() -> IO[bytes]:
            stream = source.open_bytes()
            self._open = [*(pair for pair in self._open if not pair[1].closed), (source, stream)]
            self._last = source
            return stream

        return replace(source, open_bytes=open_bytes)

    def tell(self, stage: str, fraction: float | None = None) -> None:
        """Report a stage. `fraction` is of the current file; without it, nothing is reported while no file is open."""
        if not self._listener or not self._last:
            return
        if fraction is not None:
            source, done = self._last, fraction * self._last.size
        elif reading := next((pair for pair in reversed(self._open) if not pair[1].closed), None):
            source, done = reading[0], reading[1].tell()
        else:
            return
        self._listener(stage, min((self._starts[source.name] + done) / self._total, 1.0))


def _read(
    reader: Reader | LogReader, own: Sequence[Source], siblings: Sequence[Source], job: LogJob
) -> Iterator[tuple[str, Dialog]]:
    if isinstance(reader, Reader):
        read = reader.read_proposed if job.layout.proposals and reader.read_proposed else reader.read
        return read(own, siblings)
    return (placed for source in own for placed in _noting_silence(reader.read(source, job), source.name, job.notes))


def _noting_silence(dialogs: Iterator[tuple[str, Dialog]], name: str, notes: list[str]) -> Iterator[tuple[str, Dialog]]:
    """Pass the dialogs on, and add a note if one side never speaks. Some help desks call their agents "user"."""
    asked = answered = False
    for placed in dialogs:
        asked = asked or any(turn.user for turn in placed[1].turns)
        answered = answered or any(turn.system for turn in placed[1].turns)
        yield placed
    if asked != answered:
        side, remedy = ("agent", Remedy.CHOOSE_AGENT) if asked else ("user", Remedy.CHOOSE_USER)
        notes.append(f"{name}: the {side} never speaks. {remedy}")


def _note_unread_answers(place: str, dialog: Dialog, notes: list[str]) -> None:
    """Add a note if native turns have their answers under a key such as "agent", which is not read as speech."""
    keys = (key for turn in dialog.turns for key, item in turn.extra.items() if isinstance(item, str))
    answers = (key for key in keys if usual_side(key) == "agent" or key in ("response", "answer", "reply"))
    if not any(turn.system for turn in dialog.turns) and (key := next(answers, None)):
        notes.append(f'{place}: its turns have no "system", so the agent is silent. If "{key}" is that, rename it.')


def drop_labels(dialog: Dialog) -> Dialog:
    """The dialog without its labels, and without the annotations that would give them away."""
    turns = []
    for turn in dialog.without_labels().turns:
        extra = {key: item for key, item in turn.extra.items() if key not in _ANNOTATION_KEYS}
        if nbest := turn.extra.get(native.RESERVED, {}).get("nbest"):
            extra[native.RESERVED] = {"nbest": nbest}
        turns.append(replace(turn, extra=extra))
    extra = {key: item for key, item in dialog.extra.items() if key != convlab.ANNOTATIONS}
    meta = multiwoz.without_goal(dialog.meta)
    return replace(dialog, turns=tuple(turns), meta=meta, extra=extra, labels=None, stamp=None)
