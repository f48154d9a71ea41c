"""The general reader of any table or JSON, whose records may be messages, turns, transcripts or chats."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice, repeat

from turnwise.storage.errors import BadInput, Remedy
from turnwise.storage.formats.io.rows import COLUMNS, FIRST_ROWS, Sheet, Table, find_table, sample
from turnwise.storage.formats.logs import chats, transcripts
from turnwise.storage.formats.logs.chat_messages import is_message, message_of, unwrapped
from turnwise.storage.formats.logs.columns import (
    IDS,
    SURE_SPEAKERS,
    WRAPPERS,
    Chooser,
    chat_id_key,
    has_any,
    has_turns,
    is_log,
    known_headers,
    name_of,
)
from turnwise.storage.formats.logs.layout import EACH_ROW, NO_COLUMN, Layout, LogJob
from turnwise.storage.formats.logs.messages import Excerpt, Message, Reason
from turnwise.storage.formats.logs.records import Log, Record, fields, text_at, text_of
from turnwise.storage.formats.logs.speakers import SpeakerSides, plain
from turnwise.storage.formats.logs.transcript_lines import Line

_TRANSCRIPT = re.compile(r"(full|chat|call|conversation)?(transcript(ion)?|conversation|dialog(ue)?|chat|log)(text)?")
_SAMPLE = 200  # the rows by which columns are chosen
_DATA = re.compile(r"\d+|.*\d:\d\d.*")
_MAKERS = {("role", "content"): "OpenAI's messages", ("from", "value"): "ShareGPT"}


def is_plain_transcript(rows: Sequence[Sequence[str]], style: str) -> bool:
    """Whether a transcript's lines, split as CSV, are just that: no header stands above, and no cell has several."""
    if any(is_log(row) for row in rows[:5] if row[1:]) or any("\n" in cell for row in rows for cell in row):
        return False
    return style != "transcript" or any(transcripts.labels_in(row[0]) for row in rows)


def table_of(sheet: Sheet, layout: Layout, notes: list[str]) -> Table | None:
    """The sheet with its header. If its first row is data, its columns get numbers."""
    given = {name for name in map(plain, layout.columns.values()) if name and not name.isdigit()}

    def known(cells: Sequence[str]) -> int:
        # A message such as "agent" or "time" must not make its row look like the header.
        return known_headers(cells) * is_log(cells) + sum(plain(cell) in given for cell in cells)

    if not (table := find_table(sheet, notes, known)):
        return None
    (top, first), below = table.header, [cells for _, cells in sample(table.body(), FIRST_ROWS)]
    if known(first) or first == [str(number) for number in range(len(first))]:
        return table
    recurs = any(cell and cell == row[index].strip() for row in below for index, cell in enumerate(first))
    if recurs or any(map(_DATA.fullmatch, first)) or (layout.columns and any(map(SpeakerSides(layout).knows, first))):
        return Table(sheet, (top - 1, [f"column {number}" for number in range(1, len(first) + 1)]))
    return table


def is_chat_with_id(record: Record) -> bool:
    return bool(chat_id_key(tuple(record)) and chats.list_paths(record))


def recognises(job: LogJob, record: Record) -> bool:
    """Whether an object of some JSON is a record of a log."""
    if chats.list_paths(record) or is_message(record):
        return True
    cells, sides = dict(fields(record)), SpeakerSides(job.layout)
    is_named = any(name in cells for part, name in job.layout.columns.items() if part != "order")
    has_transcript = any(transcripts.holds_both_sides(sides, text_of(value)) for value in cells.values())
    return is_named or has_transcript or is_log([path for path in cells if not isinstance(cells[path], list)])


def is_wrapper(record: Record) -> bool:
    """Whether an object with messages but no id only wraps a log: its keys are ids, or its messages have their own."""
    if not (paths := chats.list_paths(record)) or chat_id_key(tuple(record)):
        return False
    key = paths[0].partition(".")[0]
    if any(is_message(each) and has_any(dict(fields(each)), *IDS[:3]) for each in chats.items_at(record, paths[0])[:1]):
        return True
    is_like_id = len(paths) > 1 or len(record) == 1 or any(map(str.isdigit, key))
    return is_like_id and plain(key) not in (*chats.LISTS, *WRAPPERS)


def read(log: Log) -> tuple[str, Iterator[Excerpt]]:
    """A name for the log's shape, and its excerpts. It raises `UnknownFormat` at once if these records are no log."""
    given = log.job.layout.columns
    for record in log.first if "user" not in given else ():
        # A text column that the user names beside a list of messages is read in its place.
        if (paths := chats.list_paths(record)) and given.get("text") not in record.keys() - paths:
            keys = {key for each in chats.items_at(record, paths[0]) if isinstance(each, dict) for key in each}
            return next((name for pair, name in _MAKERS.items() if keys.issuperset(pair)), "chats"), chats.read(log)
    chooser = Chooser(_first_cells(log), log.name, log.job)
    if candidates := _transcript_columns(chooser, log):
        column, key = chooser.choose("text", candidates) or "", chooser.choose("id")
        return "a transcript in each row", _transcripts(log, column, key)
    if _are_bare_messages(log, chooser):
        return "lists of messages", chats.read_bare(log)
    if not chooser.is_log():
        raise chooser.refusal("this is not a format I know.", f"{Remedy.CHOOSE_COLUMNS} {Remedy.IMPORT_AS_TABLES}")
    by_turn = chooser.is_by_turn()
    return f"a {'turn' if by_turn else 'message'} in each row", _rows(log, chooser, by_turn)


def _first_cells(log: Log) -> dict[str, list[str]]:
    """The first records' text by column: a table's own columns first, so that they keep their numbers, then paths."""
    if not (records := log.sample(_SAMPLE)):
        next(iter(log), None)  # raises the fault that left the sample empty, if there is one
    paths = [*log.headers, *(path for record in records for path, _ in fields(record))]
    paths += [path for path in log.job.layout.columns.values() if any(text_at(each, path) for each in records)]
    cells = {path: [text_at(record, path) for record in records] for path in [*dict.fromkeys(paths)][:COLUMNS]}
    log.job.survey.headers = list(dict.fromkeys([*log.job.survey.headers, *cells]))
    return cells


def _are_bare_messages(log: Log, chooser: Chooser) -> bool:
    """Whether the records are messages in JSON that name no conversation, not even by an "id" that they share."""
    given = {part for part, name in chooser.given.items() if (part, name) != ("order", NO_COLUMN)}
    if not log.source.is_json or given - {"speaker", "text"} or has_any(chooser.cells, *IDS[:3]):
        return False
    entries = sample(log.entries(), _SAMPLE)
    ids = [(entry.array, text_at(unwrapped(entry.record or {}), "id")) for entry in entries]
    share_ids = len(set(ids)) < len(ids) and all(name for _, name in ids)
    return not share_ids and (len(dict(ids)) > 1 if given else any(map(is_message, log.first)))


def _transcript_columns(chooser: Chooser, log: Log) -> list[str]:
    """The columns in which most cells hold a whole conversation."""
    cells, named = chooser.cells, chooser.named("text")
    if chooser.given.keys() & {"speaker", "user", "agent"} or chooser.has_sides():
        return []

    # With "customer" and "agent" columns, a transcript may be each turn's history, or else stand beside two names.
    may_be_history, has_speakers = has_turns(cells) and not named, has_any(cells, SURE_SPEAKERS)
    has_repeats = any(len(set(cells[key])) < len(cells[key]) for key in chooser.filled(IDS[0] | IDS[1]))

    def fits(header: str) -> bool:
        filled = [cell for cell in cells[header][:30] if cell.strip()]
        is_named = bool(named or _TRANSCRIPT.fullmatch(name_of(header)))
        if may_be_history and (has_repeats or not is_named):
            return False
        if is_named and not has_speakers:
            # Speakers with unknown names are then asked about.
            return 2 * sum(len(transcripts.labels_in(cell)) > 1 for cell in filled) > len(filled)
        return 2 * sum(transcripts.holds_both_sides(log.sides, cell) for cell in filled) > len(filled)

    return list(filter(fits, named if "text" in chooser.given else cells))


def _transcripts(log: Log, column: str, key: str | None) -> Iterator[Excerpt]:
    def lines(record: Record | None) -> Iterator[Line]:
        return transcripts.cell_lines(text_at(record, column))

    every_line = (line for entry in islice(log.entries(), log.job.most_rows) for line in lines(entry.record))
    speakers = transcripts.find_speakers(every_line, log.name, log.job)
    for record in log:
        said = transcripts.conversation(lines(record), speakers, log.entry.place, log.job)
        meta = {name: value for name, value in record.items() if name not in (column, key) and value != ""}
        yield Excerpt(said.place, text_at(record, key or "").strip() or said.id, said.messages, said.meta | meta)


def _rows(log: Log, chooser: Chooser, by_turn: bool) -> Iterator[Excerpt]:
    """A message a row, with its `speaker` and `text`. In a turn's row, these are the user's and the agent's words."""
    text, speaker = (chooser.require(part) for part in (("agent", "user") if by_turn else ("text", "speaker")))
    key, order = chooser.choose("id"), {" and ".join(columns): columns for columns in chooser.order()}
    if not key and "id" not in chooser.given:
        _allow_one_conversation(log, chooser, by_turn)
    if by_turn and [*chooser.cells].index(text) < [*chooser.cells].index(speaker):
        log.job.notes.append(f"{log.name}: {text!r} was read as the answer to {speaker!r}, though it stands first.")
    used, ids = {column.partition(".")[0] for column in chooser.taken} | {*chooser.taken}, _Ids(key, log)
    for record in log:
        place, message = log.entry.place, message_of(record, log.sides, None if by_turn else speaker, text)
        if by_turn:
            asked = Message("user", text_at(record, speaker), "user", message.time)
            answer = Message("agent", message.text, "agent", message.time, is_private=message.is_private)
            messages = [each for each in (asked, answer) if each.text.strip()]
        else:
            messages = [message] if message.text.strip() or message.whole else []
        name = ids.of(record, is_blank=not messages)
        if not messages:
            log.job.survey.leave_out(Reason.BLANK, place)
            continue
        meta = {} if record.keys() <= used else {each: value for each, value in record.items() if each not in used}
        group = name or (place if chooser.given.get("id") == EACH_ROW else "all")
        cells = {header: " ".join(map(text_at, repeat(record), columns)) for header, columns in order.items()}
        yield Excerpt(place, name, messages, meta, group, cells, len(messages) == 2)
    ids.check(may_number_messages=not by_turn and "id" not in chooser.given)


def _allow_one_conversation(log: Log, chooser: Chooser, by_turn: bool) -> None:
    """Refuse a table with no column of ids, unless it has nothing that could tell conversations apart."""
    others = [header for header in chooser.cells if header not in chooser.taken and "".join(chooser.cells[header])]
    # pandas numbers the rows in a first column that has no name.
    others = [header for header in others if header != "column 1" or log.headers[1] == "column 2"]
    if log.first[1:] and (by_turn or others):
        advice = f"{Remedy.CHOOSE_ID_COLUMN_OR_NONE} {Remedy.CHOOSE_ROW_AS_ID if by_turn else ''}"
        raise chooser.refusal("no column is named like a conversation's id.", advice.strip())
    log.job.notes.append(f"{log.name}: there is no column of ids, so it was read as one conversation.")


class _Ids:
    """The rows' conversation ids. One may stand on its first row only, as merged cells do, if none repeats."""

    def __init__(self, column: str | None, log: Log) -> None:
        self._column, self._log = column, log
        self._last = self._first_gap = ""
        self._seen: set[str] = set()  # until one repeats
        self._has_repeats = False

    def of(self, record: Record, *, is_blank: bool) -> str:
        if not self._column:
            return ""
        self._last = (name := text_at(record, self._column).strip()) or self._last
        if not is_blank and not name:
            self._first_gap = self._first_gap or self._log.entry.place
        elif not is_blank and not self._has_repeats:
            self._has_repeats = name in self._seen
            self._seen.add(name)
        if self._first_gap and (self._has_repeats or not self._last):
            raise BadInput(
                f"{self._first_gap}: the column {self._column!r} is empty, so the row belongs to no conversation. "
                f"Fill it in, or use another column. {Remedy.CHOOSE_ID_COLUMN}"
            )
        return self._last

    def check(self, *, may_number_messages: bool) -> None:
        if self._first_gap:
            self._log.job.notes.append(f"{self._log.name}: rows with no id went to the conversation above them.")
        elif (
            may_number_messages and plain(self._column or "") == "id" and len(self._seen) > 1 and not self._has_repeats
        ):
            raise BadInput(
                f"{self._log.name}: the column {self._column!r} differs on every row, so it numbers messages "
                f"and not conversations. {Remedy.CHOOSE_ID_COLUMN_OR_NONE}"
            )
