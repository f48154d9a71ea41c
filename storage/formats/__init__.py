"""File formats, one a module. A file's content says which it is, never its name."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path

from turnwise.storage.errors import BadInput, Remedy
from turnwise.storage.formats import native, spellings
from turnwise.storage.formats.corpora import convlab, dstc2, multiwoz, schema_guided
from turnwise.storage.formats.io import archives
from turnwise.storage.formats.io.sources import Source, unpacked
from turnwise.storage.formats.logs.layout import Layout, LogJob, Survey
from turnwise.storage.formats.logs.speakers import usual_side
from turnwise.storage.formats.registry import DSTC2, READERS, Listener, LogReader, Meter, Reader, detect
from turnwise.storage.records import Dialog
from turnwise.storage.schema import Ontology, Schema

_DIALOGS_A_REPORT = 64


@dataclass(frozen=True)
class Findings:
    """What files hold besides dialogs, gathered while they are read."""

    notes: list[str] = field(default_factory=list)
    implied: dict[str, Schema] = field(default_factory=dict)
    bundled: list[Ontology] = field(default_factory=list)
    formats: list[str] = field(default_factory=list)
    survey: Survey = field(default_factory=Survey)


def read_dialogs(path: Path | str, layout: Layout | None = None) -> Iterator[Dialog]:
    """The dialogs of a file, an archive or a folder, in order. Their split is None unless the content gives one."""
    return (dialog for _, dialog in read_placed(Path(path), layout=layout))


def together(paths: Sequence[Path]) -> list[tuple[Path, list[Path]]]:
    """Each path with those to read `along` with it: a corpus's files may be named one by one, or uploaded so."""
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
    """Each dialog with its place. `listener` is told each stage and its fraction, and `most_rows` cuts a log short."""
    with nullcontext([*map(Source.of_file, (path, *along))]) if along else unpacked(path) as unread:
        layout, meter, so_far = layout or Layout(), Meter(unread, listener), found or Findings()
        job = LogJob(layout, so_far.notes, so_far.survey, most_rows, meter.tell)
        sources = [replace(source, encoding=layout.encoding) for source in map(meter.watching, unread)]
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
            if reader.name not in so_far.formats:
                so_far.formats.append(reader.name)
            is_corpus = isinstance(reader, Reader) and reader.bundled
            for count, arrival in enumerate(_read(reader, [source for source, _ in run], sources, job)):
                dialog = arrival[1]
                if not count:
                    _note_unread_answers(*arrival, job.notes)
                if is_corpus:
                    domains.update(schema_guided.services(dialog))
                for turn in dialog.turns:
                    if turn.nbest:
                        spoken = True
                if not count % _DIALOGS_A_REPORT:
                    meter.tell("Importing")
                yield arrival
        if found is None:
            return
        for reader in readers:
            found.implied[reader.name] = reader.implied
            if reader.bundled:
                found.bundled.append(reader.bundled(list(filter(reader.uses, rest)), domains, found.notes))
        if spoken:
            # Spoken systems share these names, and a native file has no room for their roles.
            found.implied[DSTC2.name] = Schema(roles=dstc2.ROLES)
        if names := [source.filename for source in unused]:
            advice = " If one is a raw log, import it by itself." if readers else ""
            listed = f"{', '.join(names[:20])}{' and more' if names[20:] else ''}"
            found.notes.append(f"{path}: no dialogs in {listed}.{advice}")


def _read(
    reader: Reader | LogReader, own: Sequence[Source], siblings: Sequence[Source], job: LogJob
) -> Iterator[tuple[str, Dialog]]:
    if isinstance(reader, Reader):
        return reader.read(own, siblings)
    return (arrival for source in own for arrival in _noting_silence(reader.read(source, job), source.name, job.notes))


def _noting_silence(
    arrivals: Iterator[tuple[str, Dialog]], name: str, notes: list[str]
) -> Iterator[tuple[str, Dialog]]:
    """Some help desks call their agents "user", which puts every message on one side."""
    asked = answered = False
    for arrival in arrivals:
        asked = asked or any(turn.user for turn in arrival[1].turns)
        answered = answered or any(turn.system for turn in arrival[1].turns)
        yield arrival
    if asked != answered:
        side, remedy = ("agent", Remedy.CHOOSE_AGENT) if asked else ("user", Remedy.CHOOSE_USER)
        notes.append(f"{name}: the {side} never speaks. {remedy}")


def _note_unread_answers(place: str, dialog: Dialog, notes: list[str]) -> None:
    """Native turns keep unknown keys, so answers under "agent" would otherwise vanish without a word."""
    keys = (key for turn in dialog.turns for key, item in turn.extra.items() if isinstance(item, str))
    answers = (key for key in keys if usual_side(key) == "agent" or key in ("response", "answer", "reply"))
    if not any(turn.system for turn in dialog.turns) and (key := next(answers, None)):
        notes.append(f'{place}: its turns have no "system", so the agent is silent. If "{key}" is that, rename it.')


def drop_labels(dialog: Dialog) -> Dialog:
    """The dialog without its labels, or anything that a reader kept from them."""
    annotations = (multiwoz.ANNOTATIONS, convlab.ANNOTATIONS, native.RESERVED, spellings.KEY)
    turns = []
    for turn in dialog.without_labels().turns:
        extra = {key: item for key, item in turn.extra.items() if key not in annotations}
        if nbest := turn.extra.get(native.RESERVED, {}).get("nbest"):
            extra[native.RESERVED] = {"nbest": nbest}
        turns.append(replace(turn, extra=extra))
    extra = {key: item for key, item in dialog.extra.items() if key != convlab.ANNOTATIONS}
    return replace(dialog, turns=tuple(turns), meta=multiwoz.without_goal(dialog.meta), extra=extra)
