"""The general reader of any table or JSON, whose records may be messages, turns, transcripts or chats."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import repeat

from turnwise.storage.errors import BadInput, Remedy
from turnwise.storage.formats.corpora.conventions import SPLITS
from turnwise.storage.formats.io.rows import FIRST_ROWS, Sheet, Table, find_table, sample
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
from turnwise.storage.formats.logs.layout import EACH_ROW, PARTS, Layout, LogJob
from turnwise.storage.formats.logs.messages import Excerpt, Message, Reason
from turnwise.storage.formats.logs.records import Log, Record, fields, text_at, text_of
from turnwise.storage.formats.logs.speakers import SpeakerSides, plain

_TRANSCRIPT = re.compile(r"(full|chat|call|conversation)?(transcript(ion)?|conversation|dialog(ue)?|chat|log)(text)?")
_DATA = re.compile(r"\d+|.*\d:\d\d.*")
_MAKERS = {("role", "content"): "OpenAI's messages", ("from", "value"): "ShareGPT"}


def is_plain_transcript(rows: Sequence[Sequence[str]], style: str) -> bool:
    """Whether a transcript's lines, split as CSV, are just that: no header stands above, and no cell has several."""
    is_table = any(map(is_log, (row for row in rows[:5] if row[1:]))) or any(
        "\n" in cell for row in rows for cell in row
    )
    return not is_table and (style != "transcript" or any(transcripts.labels_in(row[0]) for row in rows))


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


def recognises(job: LogJob, record: Record, *, is_outermost: bool = False) -> bool:
    """Whether an object of some JSON is a record of a log. If it `is_outermost`, it may only wrap the records."""
    if not (paths := chats.list_paths(record)):
        cells = dict(fields(record))
        is_named = any(name in cells for part, name in job.layout.columns.items() if part != "order")
        texts = filter(None, map(text_of, cells.values()))
        is_row = is_message(record) or is_log([key for key in cells if not isinstance(cells[key], list)])
        return is_named or is_row or any(map(partial(transcripts.holds_both_sides, SpeakerSides(job.layout)), texts))
    if not is_outermost or chat_id_key(tuple(record)):
        return True
    # The keys may be the conversations' ids, or the messages may name their conversations themselves.
    key, first = paths[0].partition(".")[0], (chats.as_messages(record.get(paths[0])) or [{}])[0]
    is_usual = plain(key) in (*chats.LISTS, *WRAPPERS, "request")
    is_keyed = not is_usual and (
        len(paths) > 1 or len(record) == 1 or key in SPLITS or not key.isalpha() and any(map(str.isdigit, key))
    )
    return not is_keyed and not (
        isinstance(first, dict) and has_any(dict(fields(first)), *IDS[:3]) and is_message(first)
    )


def read(log: Log) -> tuple[str, Iterator[Excerpt]]:
    """A name for the log's shape, and its excerpts. It raises `UnknownFormat` at once if these records are no log."""
    given, records = log.job.layout.columns, log.sample
    chat = next(((record, paths[0]) for record in records[:20] if (paths := chats.list_paths(record))), None)
    if (
        chat
        and "user" not in given
        and not isinstance(chat[0].get(given.get("text", "")), str if given.get("text") != chat[1] else ())
    ):
        keys = {key for each in chats.as_messages(chat[0].get(chat[1])) or () if isinstance(each, dict) for key in each}
        return next((name for pair, name in _MAKERS.items() if keys >= {*pair}), "chats"), chats.read(log)
    rows = [dict(fields(record)) for record in records]
    headers = dict.fromkeys(
        [*(key for row in rows[:1] for key in records[0] if key in row), *(key for row in rows for key in row)]
    )
    if not rows and next(iter(log), None) is None:
        headers = dict.fromkeys(log.headers)
    headers |= dict.fromkeys(path for path in given.values() if any(text_at(record, path) for record in records))
    chooser = Chooser({key: [text_at(record, key) for record in records] for key in headers}, log.name, log.job)
    log.job.survey.headers += [header for header in headers if header not in log.job.survey.headers]
    if columns := _transcript_columns(chooser, log):
        return "a transcript in each row", _transcripts(
            log, chooser, chooser.choose("text", columns) or "", chooser.choose("id")
        )
    if log.source.is_json and not given and any(map(is_message, records)) and not has_any(headers, *IDS[:3]):
        ids = [
            (entry.array, text_at(unwrapped(entry.record or {}), "id")) for entry in sample(log.entries(), len(records))
        ]
        if len(set(ids)) == len(ids) or not all(name for _, name in ids):
            return "lists of messages", chats.read_bare(log)
    if not chooser.is_log():
        raise chooser.refusal("this is not a format I know.", f"{Remedy.CHOOSE_COLUMNS} {Remedy.IMPORT_AS_TABLES}")
    by_turn = chooser.is_by_turn()
    return f"a {'turn' if by_turn else 'message'} in each row", _rows(log, chooser, by_turn)


def _transcript_columns(chooser: Chooser, log: Log) -> list[str]:
    """The columns in which most cells hold a whole conversation."""
    cells, named = chooser.cells, chooser.named("text")
    if chooser.given.keys() & {"speaker", "user", "agent"} or chooser.has_sides():
        return []

    def fits(header: str) -> bool:
        filled = [cell for cell in cells[header][:30] if cell.strip()]
        is_named = bool(named or _TRANSCRIPT.fullmatch(name_of(header)))
        # With "customer" and "agent" columns, this may be each turn's history, or else a transcript beside two names.
        has_repeats = any(len(set(cells[key])) < len(cells[key]) for key in chooser.filled(IDS[0] | IDS[1]))
        if has_turns(cells) and not named and (has_repeats or not is_named):
            return False
        if is_named and not has_any(cells, SURE_SPEAKERS):
            # Speakers with unknown names are then asked about.
            return 2 * sum(len(transcripts.labels_in(cell)) > 1 for cell in filled) > len(filled)
        return 2 * sum(transcripts.holds_both_sides(log.sides, cell) for cell in filled) > len(filled)

    return list(filter(fits, named if "text" in chooser.given else cells))


def _transcripts(log: Log, chooser: Chooser, column: str, key: str | None) -> Iterator[Excerpt]:
    entries = sample(log.entries(), log.job.most_rows) if log.job.most_rows else log.entries()
    lines = (line for entry in entries for line in transcripts.cell_lines(text_at(entry.record, column)))
    speakers = transcripts.find_speakers(lines, log.name, log.job)
    for record in log:
        excerpt = transcripts.conversation(
            transcripts.cell_lines(text_at(record, column)), speakers, log.entry.place, log.job
        )
        meta = excerpt.meta | {
            name: value for name, value in record.items() if name not in chooser.taken and value != ""
        }
        yield Excerpt(
            excerpt.place, (text_at(record, key).strip() if key else "") or excerpt.id, excerpt.messages, meta
        )


def _rows(log: Log, chooser: Chooser, by_turn: bool) -> Iterator[Excerpt]:
    parts = ("agent", "user") if by_turn else ("text", "speaker")
    second, first = map(chooser.choose, parts)
    if not first or not second:
        missing = [part for part, column in zip(parts, (second, first), strict=True) if not column]
        raise chooser.refusal(f"I found no {' or '.join(missing)} column.", " ".join(PARTS[part] for part in missing))
    key, order = chooser.choose("id"), {" and ".join(columns): columns for columns in chooser.order()}
    if not key and "id" not in chooser.given:
        if log.sample[1:] and (
            by_turn or any(not each.startswith("column ") for each in chooser.cells.keys() - chooser.taken)
        ):
            advice = f"{Remedy.CHOOSE_ID_COLUMN_OR_NONE} {Remedy.CHOOSE_ROW_AS_ID if by_turn else ''}"
            raise chooser.refusal("no column is named like a conversation's id.", advice.strip())
        log.job.notes.append(f"{log.name}: there is no column of ids, so it was read as one conversation.")
    if by_turn and [*chooser.cells].index(second) < [*chooser.cells].index(first):
        log.job.notes.append(f"{log.name}: {second!r} was read as the answer to {first!r}, though it stands first.")
    used, ids = {column.partition(".")[0] for column in chooser.taken} | {*chooser.taken}, _Ids(key, log)
    for record in log:
        place = log.entry.place
        if by_turn:
            answer = message_of(record, log.sides, None, second)
            said = [
                Message("user", text_at(record, first), "user", answer.time),
                Message("agent", answer.text, "agent", answer.time, is_private=answer.is_private),
            ]
            messages = [message for message in said if message.text.strip()]
        else:
            message = message_of(record, log.sides, first, second)
            messages = [message] if message.text.strip() or message.whole else []
        name = ids.of(record, is_blank=not messages)
        if not messages:
            log.job.survey.leave_out(Reason.BLANK, place)
            continue
        meta = {} if record.keys() <= used else {each: value for each, value in record.items() if each not in used}
        group = name or (place if chooser.given.get("id") == EACH_ROW else "all")
        cells = {}
        for header, columns in order.items():
            cells[header] = " ".join(map(text_at, repeat(record), columns))
        yield Excerpt(place, name, messages, meta, group, cells, len(messages) == 2)
    ids.check(may_number_messages=not by_turn and "id" not in chooser.given)


class _Ids:
    """The rows' conversation ids. One may stand on its first row only, as merged cells do, if none repeats."""

    def __init__(self, column: str | None, log: Log) -> None:
        self._column, self._log = column, log
        self._last = self._first_gap = ""
        self._seen: set[str] | None = set()  # None once an id has repeated

    def of(self, record: Record, *, is_blank: bool) -> str:
        if not self._column:
            return ""
        self._last = (name := text_at(record, self._column).strip()) or self._last
        if not is_blank and not name:
            self._first_gap = self._first_gap or self._log.entry.place
        elif not is_blank and self._seen is not None:
            self._seen = None if name in self._seen else self._seen
            if self._seen is not None:
                self._seen.add(name)
        if self._first_gap and (self._seen is None or not self._last):
            raise BadInput(
                f"{self._first_gap}: the column {self._column!r} is empty, so the row belongs to no conversation. "
                f"Fill it in, or use another column. {Remedy.CHOOSE_ID_COLUMN}"
            )
        return self._last

    def check(self, *, may_number_messages: bool) -> None:
        if self._first_gap:
            self._log.job.notes.append(f"{self._log.name}: rows with no id went to the conversation above them.")
        elif may_number_messages and plain(self._column or "") == "id" and len(self._seen or ()) > 1:
            raise BadInput(
                f"{self._log.name}: the column {self._column!r} differs on every row, so it numbers messages "
                f"and not conversations. {Remedy.CHOOSE_ID_COLUMN_OR_NONE}"
            )
