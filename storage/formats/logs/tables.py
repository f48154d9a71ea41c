"""Reading logs in CSV, TSV and Excel, with a message, a turn or a whole conversation in each row."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from turnwise.storage.errors import BadInput, Remedy
from turnwise.storage.formats.io.json_values import at
from turnwise.storage.formats.io.rows import Row, Sheet, Table, find_table, open_sheets, regrouped
from turnwise.storage.formats.io.sources import Source
from turnwise.storage.formats.logs import transcripts
from turnwise.storage.formats.logs.columns import (
    PRIVATE_NOTE,
    YES,
    YES_MEANS,
    Chooser,
    aside,
    is_log,
    known_headers,
    marking_fields,
    marks,
    notes_among,
)
from turnwise.storage.formats.logs.layout import EACH_ROW, LogJob, Side
from turnwise.storage.formats.logs.ordering import Moment, Scale
from turnwise.storage.formats.logs.speakers import (
    MOST_SPEAKERS,
    SpeakerSides,
    dialog_of,
    note_ignored,
    plain,
    turns_of,
    unknown_speakers,
    usual_side,
)
from turnwise.storage.plurals import count
from turnwise.storage.records import Dialog, Turn

_SAMPLE_ROWS = 200
_ROWS_A_REPORT = 2000
_JSON = re.compile(rb'[\s\xef\xbb\xbf\xff\xfe]*(?:\{|\[\s*[\[{"])')
_ROUNDED = re.compile(r"\d[.,]\d+E\+\d\d")

# A row's number, its speaker and text or its two sides' texts, its values to sort by, and its other cells.
Entry = tuple[int, str, str, list[Moment | None], list[str]]


class _TableLog:
    """Reads a table of messages or turns.

    It first passes over all the rows, to see every speaker and date, and then builds one conversation at a time.
    """

    def __init__(self, table: Table, job: LogJob) -> None:
        self._table, self._job, self._sheet = table, job, table.sheet
        self._headers = headers = table.header.cells
        sample = [cells for _, cells in islice(table.body(), _SAMPLE_ROWS)]
        self._columns = columns = Chooser(headers, sample, self._sheet.name, job).choose()
        self._scales = [Scale(" ".join(headers[index] for index in key), job.layout.dates) for key in columns.order]
        used = {columns.id, *columns.spoken, *(index for key in columns.order for index in key)}
        self._others = [index for index, header in enumerate(headers) if header and index not in used]
        others = tuple(headers[index] for index in self._others)
        self._marking = {others.index(field): field for field in marking_fields(others)}
        self._messages: Counter[str] = Counter()
        self._first_rows: dict[str, int] = {}
        self._steps: Counter[bool] = Counter()  # pairs of neighbouring rows, by whether the time rose
        self._has_ties = False
        self._rows = self._empty = self._with_id = self._sorted = self._without_order = self._private = 0
        self._first_without_id: int | None = None
        self._varying: set[str] = set()

    def dialogs(self) -> Iterator[tuple[str, Dialog]]:
        job, name = self._job, self._sheet.name
        with regrouped(self._entries(), name) as groups:
            self._check_ids(groups.count)
            sides = self._sides()
            silent, rounded = 0, ""
            for index, (key, entries) in enumerate(groups.each):
                job.tell("Importing", index / groups.count)
                place = self._sheet.place(entries[0][0]) + (f", dialog {key[:60]!r}" if self._has_ids else "")
                rounded = key if _ROUNDED.fullmatch(key) else rounded
                with at(place):
                    dialog = self._dialog(key if self._has_ids else "", self._ordered(entries, sides), sides)
                if dialog:
                    yield place, dialog
                silent += not dialog
        ignored = Counter({who: n for who, n in self._messages.items() if sides[who] == "ignore"})
        note_ignored(job, name, ignored + Counter({PRIVATE_NOTE: self._private}), silent)
        if self._empty:
            job.notes.append(f"{name}: left out {count(self._empty, 'row')} with no text.")
        if self._without_order:
            job.notes.append(
                f"{name}: {self._scales[0].header!r} is empty in {self._without_order:,} of the rows, "
                "and each of those stays next to the row above it."
            )
        if self._sorted:
            job.notes.append(
                f"{name}: sorted the rows of {count(self._sorted, 'conversation')} by "
                f"{self._scales[0].header!r}. {Remedy.KEEP_FILE_ORDER}"
            )
        if self._columns.by_turn and self._columns.spoken[1] < self._columns.spoken[0]:
            user, agent = (self._headers[index] for index in self._columns.spoken)
            job.notes.append(f"{name}: {agent!r} was read as the answer to its row's {user!r}, though it stands first.")
        if self._is_newest_first and self._has_ties:
            job.notes.append(f"{name} has the newest rows first, so rows with the same time were reversed too.")
        if left_out := self._varying - set(self._marking.values() if self._private else ()):
            varying = ", ".join(map(repr, sorted(left_out)[:20]))
            job.notes.append(f"{name}: left out the column {varying} where it changes within a conversation.")
        if rounded:
            job.notes.append(f"{name}: a spreadsheet may have rounded ids such as {rounded}, and merged conversations.")

    @property
    def _has_ids(self) -> bool:
        return isinstance(self._columns.id, int)

    @property
    def _is_newest_first(self) -> bool:
        return bool(self._steps[False] and not self._steps[True])

    def _entries(self) -> Iterator[tuple[str, Entry]]:
        columns, job = self._columns, self._job
        (left, right), keys = columns.spoken, list(zip(self._scales, columns.order, strict=True))
        yes_means = None if columns.by_turn else YES_MEANS.get(plain(self._headers[left]))
        name, last_name, last = "", None, None
        for done, (number, cells) in enumerate(self._table.body()):
            if done == job.most_rows:
                job.survey.cut_short = True
                return
            if not done % _ROWS_A_REPORT:
                job.tell("Reading rows", None)
            if not isinstance(columns.id, int):
                name = str(number) if columns.id == EACH_ROW else "all"
            elif given := cells[columns.id].strip():
                name = given
            first, second = cells[left], cells[right]
            if not second.strip() and not (columns.by_turn and first.strip()):
                self._empty += 1
                continue
            self._rows += 1
            if isinstance(columns.id, int) and not given:
                self._first_without_id = self._first_without_id or number
                if not name:
                    raise self._missing_id()
            else:
                self._with_id += 1
            if not columns.by_turn:
                first = first.strip()
                if yes_means and first.lower() in YES:
                    first = "user" if YES[first.lower()] == (yes_means == "user") else "agent"
                self._count(first, number)
            try:
                moments = [scale.read(" ".join([cells[index] for index in key])) for scale, key in keys]
            except BadInput as error:
                raise BadInput(f"{self._sheet.place(number)}: {error}") from None
            self._without_order += bool(moments) and not any(moments)
            now = moments[0] and moments[0][self._scales[0].readings[0]] if moments else None
            if name == last_name and now is not None and last is not None:
                if now == last:
                    self._has_ties = True
                else:
                    self._steps[now > last] += 1
            last_name, last = name, now
            yield name, (number, first, second, moments, [cells[index] for index in self._others])

    def _count(self, speaker: str, number: int) -> None:
        if speaker not in self._first_rows:
            if len(self._first_rows) >= 50 * MOST_SPEAKERS or len(speaker) > 200:
                raise BadInput(
                    f"{self._sheet.place(number)}: the column {self._headers[self._columns.spoken[0]]!r} cannot be one "
                    f"of speakers, whose names are few and short. {Remedy.CHOOSE_SPEAKER_COLUMN}"
                )
            self._first_rows[speaker] = number
        self._messages[speaker] += 1

    def _missing_id(self) -> BadInput:
        assert isinstance(self._columns.id, int) and self._first_without_id
        return BadInput(
            f"{self._sheet.place(self._first_without_id)}: the column {self._headers[self._columns.id]!r} is empty, so "
            f"the row belongs to no conversation. Fill it in, or use another column. {Remedy.CHOOSE_ID_COLUMN}"
        )

    def _check_ids(self, conversations: int) -> None:
        if not conversations:
            raise BadInput(f"{self._sheet.name} has no messages below its header.")
        if not isinstance(index := self._columns.id, int):
            return
        if self._first_without_id:
            # Merged cells give each id once. If ids repeat, conversations may interleave, so the id above won't do.
            if self._with_id > conversations:
                raise self._missing_id()
            self._job.notes.append(f"{self._sheet.name}: rows with no id went to the conversation above them.")
        is_detected = plain(self._headers[index]) == "id" and "id" not in self._job.layout.columns
        if is_detected and not self._columns.by_turn and conversations == self._rows > 1:
            raise BadInput(
                f"{self._sheet.name}: the column {self._headers[index]!r} differs on every row, so it numbers messages "
                f"and not conversations. {Remedy.CHOOSE_ID_COLUMN_OR_NONE}"
            )

    def _sides(self) -> dict[str, Side | None]:
        speakers = SpeakerSides(self._job)
        sides = speakers.of(self._messages)
        speakers.record(self._messages, sides)
        if any(scale.has_two_readings for scale in self._scales):
            self._job.survey.open_to.add("dates")
        if unknown := [name for name in self._messages if not sides[name]]:
            header = self._headers[self._columns.spoken[0]]
            advice = f" Or {header!r} may not be the column of speakers. {Remedy.CHOOSE_SPEAKER_COLUMN}"
            place = self._sheet.place(self._first_rows[unknown[0]])
            raise unknown_speakers(place, unknown, "" if any(map(usual_side, sides)) else advice)
        return sides

    def _ordered(self, entries: list[Entry], sides: dict[str, Side | None]) -> list[Entry]:
        if not self._scales:
            return entries
        entries = entries[::-1] if self._is_newest_first else entries

        def order(way: int) -> list[int]:
            columns = (
                scale.values([entry[3][index] for entry in entries], scale.readings[way])
                for index, scale in enumerate(self._scales)
            )
            keys: list[Any] = list(zip(*columns, strict=True))
            if self._columns.by_number and keys != sorted(keys):
                # Shuffled rows say nothing of who spoke first within a turn.
                keys = [(key, sides.get(entry[1]) == "agent") for key, entry in zip(keys, entries, strict=True)]
            return sorted(range(len(entries)), key=keys.__getitem__)

        chosen = order(0)
        if any(scale.has_two_readings and len(scale.readings) > 1 for scale in self._scales) and chosen != order(-1):
            raise BadInput(
                "the order of its messages depends on whether a date such as 01/02 starts with the day or the month. "
                f"{Remedy.CHOOSE_DATE_ORDER}"
            )
        self._sorted += self._is_newest_first or chosen != sorted(chosen)
        return [entries[index] for index in chosen]

    def _dialog(self, name: str, entries: Sequence[Entry], sides: dict[str, Side | None]) -> Dialog | None:
        meta: dict[str, Any] = {}
        for index, cells in zip(self._others, zip(*(entry[4] for entry in entries), strict=True), strict=True):
            values = set(cells) - {""}
            if len(values) > 1:
                self._varying.add(self._headers[index])
            elif values:
                meta[self._headers[index]] = values.pop()
        pairs = [entry[1:3] for entry in entries]
        if self._columns.by_turn:
            if any(user.strip() and agent.strip() for user, agent in pairs):
                return dialog_of(name, [Turn(user, agent) for user, agent in pairs], meta)
            # Each side has a column, but each row fills only one of them.
            pairs = [("user", user) if user.strip() else ("agent", agent) for user, agent in pairs]
            sides = {"user": "user", "agent": "agent"}
        marked = [any(marks(field, entry[4][n]) for n, field in self._marking.items()) for entry in entries]
        notes = notes_among([sides[who] for who, _ in pairs], marked)
        self._private += sum(notes)
        said, ignored = [], []
        for (who, text), is_note in zip(pairs, notes, strict=True):
            if is_note or sides[who] == "ignore":
                ignored.append(aside(who, text, is_note))
            else:
                said.append((sides[who], text))
        if ignored:
            meta["other_messages"] = ignored
        return dialog_of(name, turns, meta) if (turns := turns_of(said)) else None


def recognises(source: Source, job: LogJob, lenient: bool) -> bool:
    if _JSON.match(source.head(200).replace(b"\x00", b"")):
        return False
    with open_sheets(source, []) as sheets:
        if lenient and any(sheet.title for sheet in sheets):
            return True
        tables = [table for sheet in sheets if (table := _table(sheet, replace(job, notes=[])))]
        return any(_is_log_table(table, job) or (lenient and _is_even(table)) for table in tables)


def read(source: Source, job: LogJob) -> Iterator[tuple[str, Dialog]]:
    with open_sheets(source, job.notes) as sheets:
        job.survey.sheets += [sheet.title for sheet in sheets if sheet.title and sheet.title not in job.survey.sheets]
        for sheet in _chosen(sheets, source, job):
            if not (table := _table(sheet, job)):
                raise BadInput(f"{sheet.name} is empty.")
            yield from read_table(table, job)


def read_table(table: Table, job: LogJob) -> Iterator[tuple[str, Dialog]]:
    """The dialogs of one table, whichever its rows hold."""
    columns = transcripts.transcript_columns(table, job)
    return transcripts.read_cells(table, columns, job) if columns else _TableLog(table, job).dialogs()


def _table(sheet: Sheet, job: LogJob) -> Table | None:
    """The sheet with its header. A sheet with no header gets numbered columns, if the user chose them by number."""
    given = set(map(plain, job.layout.columns.values())) - {""}

    def known(cells: Sequence[str]) -> int:
        # A message such as "agent" or "time" must not make its row look like the header.
        return known_headers(cells) * is_log(cells) + sum(
            name in given and not name.isdigit() for name in map(plain, cells)
        )

    table = find_table(sheet, job.notes, known)
    speaker = job.layout.columns.get("speaker", "")
    if table and speaker.isdecimal() and speaker not in table.header.cells:
        top, cells = table.header
        if any(map(SpeakerSides(job).knows, cells[int(speaker) - 1 : int(speaker)])):
            return Table(sheet, Row(top - 1, [f"column {number}" for number in range(1, len(cells) + 1)]))
    return table


def _is_log_table(table: Table, job: LogJob) -> bool:
    """Whether the table is a log, by its headers, the columns that the user named, or transcripts in its cells."""
    given = [name for part, name in job.layout.columns.items() if part not in ("id", "order")]
    is_named = any(plain(name) in map(plain, table.header.cells) for name in given)
    return is_log(table.header.cells) or is_named or bool(transcripts.transcript_columns(table, job))


def _is_even(table: Table) -> bool:
    """Whether most rows are as wide as the header, which tells a table from prose with commas."""
    top, headers = table.header
    widths = [len(cells) for number, cells in islice(table.sheet.rows(), 20) if number > top]
    return len(headers) > 1 and 2 * widths.count(len(headers)) > len(widths)


def _chosen(sheets: Sequence[Sheet], source: Source, job: LogJob) -> Sequence[Sheet]:
    """The sheet that the layout names, or else all those that hold a log."""
    if not sheets:
        raise BadInput(f"{source.name} has no visible sheet.")
    if job.layout.sheet is not None and sheets[0].title:
        named = [sheet for sheet in sheets if sheet.title.strip().casefold() == job.layout.sheet.strip().casefold()]
        if not named:
            titles = ", ".join(repr(sheet.title) for sheet in sheets[:30])
            raise BadInput(f"{source.name} has no sheet {job.layout.sheet!r}. It has {titles}. {Remedy.CHOOSE_SHEET}")
        return named
    if len(sheets) == 1:
        return sheets
    filled = [table for sheet in sheets if (table := _table(sheet, replace(job, notes=[])))]
    widest = sorted(filled, key=lambda table: -len(table.header.cells))[:1]
    logs = [table.sheet for table in [table for table in filled if _is_log_table(table, job)] or widest]
    if others := [repr(table.sheet.title) for table in filled if table.sheet not in logs]:
        job.notes.append(f"{source.name}: found no log in the sheet {', '.join(others[:20])}. {Remedy.CHOOSE_SHEET}")
    return logs or sheets[:1]
