"""Finding which of a log's columns holds what, and which rows are private notes that the customer never saw."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from statistics import fmean
from typing import Any

from turnwise.storage.errors import BadInput, Remedy
from turnwise.storage.formats.logs.layout import EACH_ROW, NO_COLUMN, PARTS, LogJob, Side, Survey
from turnwise.storage.formats.logs.speakers import SpeakerSides, plain

# What an import's report calls a private note.
PRIVATE_NOTE = "private note"
# Fields of yes and no, by the answer that marks a note.
_MARKS = {
    **dict.fromkeys(("private", "isprivate", "privatenote", "internal", "isinternal", "internalnote"), True),
    **dict.fromkeys(("public", "ispublic"), False),
}
# Fields that say what kind of message this is, with the words for a note.
_NOTES = frozenset({"note", "privatenote", "internalnote", "whisper"})
_KINDS = {
    **dict.fromkeys(("type", "kind", "messagetype", "parttype"), _NOTES),
    "visibility": _NOTES | {"private", "internal"},
}


def _joined(stems: str, endings: str) -> frozenset[str]:
    """Each stem, alone and with each ending."""
    return frozenset(map("".join, product(stems.split(), ["", *endings.split()])))


_KEY = "id uuid key no nr num number ref sid"
_WORDS = "text message msg utterance input query said says response reply answer output turn"
_MESSAGE = ("message", "msg", "utterance", "line", "event")

# The likelier names come first. Two columns of one rank are a tie that only a person can settle.
IDS = (
    _joined("conversation conv convo dialog dialogue dial chat gespräch unterhaltung conversación 会话 对话", _KEY),
    _joined("thread session transcript interaction", _KEY),
    _joined("ticket case call room", _KEY),
    frozenset({"id"}),
)
SPEAKERS = _joined(
    "role speaker sender author from participant actor party side who direction source origin sentby "
    "rolle sprecher absender rôle rol auteur autor remitente 角色 发送者 说话人",
    "type role name kind",
) | {"usertype", "userrole", "messagefrom", "messagetype", "messagesender", "type", "user", "username", "name"}
# The names left out may instead say who had the conversation, or what kind it is.
SURE_SPEAKERS = SPEAKERS - {"name", "type", "source", "origin", "user", "username"}
TEXTS = (
    _joined("text message msg content body utterance", "text body content") | {"chatmessage", "chattext"},
    frozenset({"nachricht", "texte", "texto", "mensaje", "mensagem", "messaggio", "bericht", "内容", "消息"}),
    frozenset({"value", "sentence", "said", "words", "comment", "transcription", "transcript", "line", "messages"}),
)
_SURELY_TEXTS = TEXTS[0] | TEXTS[1] | {"transcript", "transcription"}
_USERS = "user usr customer client visitor guest caller human"
_AGENTS = "agent assistant bot operator system sys chatbot ai gpt support"
_RANKS = {
    "id": IDS,
    "text": TEXTS,
    "user": (
        _joined(_USERS, _WORDS) - set(_USERS.split()),
        frozenset(_USERS.split()),
        frozenset({"question", "query", "prompt", "input", "request"}),
    ),
    "agent": (
        _joined(_AGENTS, _WORDS) - set(_AGENTS.split()),
        frozenset(_AGENTS.split()) - {"system"},
        frozenset({"answer", "response", "reply", "output", "completion"}),
        frozenset({"system"}),
    ),
}
_SEQUENCES = _joined("turn seq sequence", "id index idx no nr num number order") | {
    stem + ending for stem, ending in product(_MESSAGE, ("index", "idx", "no", "num", "number", "order", "seq"))
}
STAMPS = _joined("timestamp ts datetime created createdat createdon sent sentat zeitstempel 时间", "utc ms") | {
    stem + ending
    for stem, ending in product((*_MESSAGE, "sent", "send", "created", "creation"), ("time", "timestamp", "datetime"))
}
_DAYS = _joined("date datum fecha messagedate createddate datecreated sentdate datesent 日期", "utc")
_CLOCKS = _joined("time zeit uhrzeit heure hora when", "utc sent")
_OFFSETS = _joined("start starttime begin begintime offset", "ms sec seconds")
_BARE_DATE = re.compile(r"\d{1,4}[./-]\d\d?[./-]\d{1,4}")
_BARE_CLOCK = re.compile(r"\d\d?:\d\d.*")
_SECONDS = re.compile(r"\d{1,8}(?:[.,]\d+)?")
# These may instead number the export's rows or a shop's orders, so they only break ties.
_COUNTERS = frozenset({"index", "idx", "order", "position", "pos", "step", "line", "no", "nr"})
# A spreadsheet saves TRUE in its own language, and pandas writes 1 as 1.0 in a column with gaps.
YES = {
    **dict.fromkeys(("true", "yes", "y", "t", "1", "1.0", "wahr", "vrai", "verdadero", "verdadeiro", "vero"), True),
    **dict.fromkeys(("false", "no", "n", "f", "0", "0.0", "falsch", "faux", "falso"), False),
}
# Columns of yes and no, by the speaker that a yes means.
YES_MEANS = {
    **dict.fromkeys(("inbound", "incoming", "isinbound", "isuser", "iscustomer", "fromuser", "fromcustomer"), "user"),
    **dict.fromkeys(("outbound", "outgoing", "isagent", "isbot", "fromagent", "frombot", "fromme"), "agent"),
}
_KNOWN = SPEAKERS.union(*IDS, *TEXTS, *_RANKS["user"], *_RANKS["agent"], _SEQUENCES, STAMPS, _DAYS, _CLOCKS, YES_MEANS)


@dataclass(frozen=True)
class Columns:
    """A log's columns, as indices."""

    id: int | str  # or NO_COLUMN, or EACH_ROW
    spoken: tuple[int, int]  # the speaker and the text or, if `by_turn`, the user's words and the agent's
    by_turn: bool
    # What to sort by, in order of weight. A date and a time may stand in two columns.
    order: tuple[tuple[int, ...], ...]
    by_number: bool  # whether the first of those counts turns


def known_headers(cells: Sequence[str]) -> int:
    """How many of the cells are usual names for a column."""
    return len({plain(cell) for cell in cells if len(cell) < 40} & _KNOWN)


def is_log(headers: Sequence[str]) -> bool:
    """Whether the headers look like those of a log."""
    names = set(map(plain, headers))
    has_text = any(names & rank for rank in TEXTS)
    has_speaker = bool(names & (SPEAKERS - {"name", "type", "source", "origin"} | YES_MEANS.keys()))
    has_id = any(names & rank for rank in IDS[:2])
    return (has_text and (has_speaker or has_id)) or has_turns(headers)


def has_turns(headers: Sequence[str]) -> bool:
    """Whether there is a column for each side."""
    names = set(map(plain, headers))
    return all(any(names & rank for rank in _RANKS[part]) for part in ("user", "agent"))


class Chooser:
    """Chooses a log's columns: those that the layout names, and the rest by their headers and first rows."""

    def __init__(self, headers: Sequence[str], sample: Sequence[Sequence[str]], place: str, job: LogJob) -> None:
        self._headers, self._sample, self._place, self._job = headers, sample, place, job
        self._names = list(map(plain, headers))
        self._given = job.layout.columns
        self._taken: set[int] = set()

    def choose(self) -> Columns:
        survey = self._surveyed()
        given = {part: self._named(part, name) for part, name in self._given.items() if not self._is_word(part, name)}
        self._taken.update(given.values())
        if len(self._taken) < len(given.keys() - {"order"}):
            raise BadInput(f"{self._place}: one column is given for two things. Give each its own.")
        by_turn = self._is_by_turn()
        parts = ("user", "agent") if by_turn else ("speaker", "text")
        found: dict[str, int | None] = {}
        for part in (*reversed(parts), "id"):
            found[part] = given.get(part) if part in self._given else self._find(part)
            if (index := found[part]) is not None:
                self._taken.add(index)
                survey.columns.setdefault(part, self._headers[index])
        first, second = (found[part] for part in parts)
        if first is None or second is None:
            raise self._missing_columns([part for part in parts if found[part] is None])
        order = ((given["order"],),) if "order" in given else () if "order" in self._given else self._order()
        self._taken.update(*order)
        if order:
            survey.columns.setdefault("order", " and ".join(self._headers[index] for index in order[0]))
        by_number = bool(order) and self._names[order[0][0]] in _SEQUENCES
        name = found["id"]
        return Columns(self._without_id(by_turn) if name is None else name, (first, second), by_turn, order, by_number)

    def choose_for_transcripts(self, candidates: Sequence[int]) -> tuple[int, int | None]:
        """For a conversation a row: the column of transcripts, and that of ids if there is one."""
        survey = self._surveyed()
        text = self._only("text", candidates)
        assert text is not None
        self._taken.add(text)
        key = self.given("id") if "id" in self._given else self._find("id")
        if key == text:
            raise BadInput(f"{self._place}: one column is given for two things. Give each its own.")
        for part, index in (("text", text), ("id", key)):
            if index is not None:
                survey.columns.setdefault(part, self._headers[index])
        return text, key

    def given(self, part: str) -> int | None:
        """The column that the layout names for this part, if it names one."""
        name = self._given.get(part)
        return None if name is None or self._is_word(part, name) else self._named(part, name)

    def _surveyed(self) -> Survey:
        survey = self._job.survey
        survey.headers += [header for header in self._headers if header and header not in survey.headers]
        return survey

    def _is_word(self, part: str, name: str) -> bool:
        words = {"id": (NO_COLUMN, EACH_ROW), "order": (NO_COLUMN,)}
        return name in words.get(part, ()) and name not in self._headers

    def _named(self, part: str, name: str) -> int:
        for matches in (
            [index for index, header in enumerate(self._headers) if header == name.strip()],
            [index for index, header in enumerate(self._names) if header and header == plain(name)],
            [index for index in range(len(self._headers)) if name == str(index + 1)],
        ):
            if len(matches) > 1:
                raise BadInput(f"{self._place}: two columns are called {name!r}, so use its number. {PARTS[part]}")
            if matches:
                return matches[0]
        raise BadInput(f"{self._place}: there is no column {name!r}. {self._listing()} {PARTS[part]}")

    def _among(self, names: frozenset[str]) -> list[int]:
        return [index for index, name in enumerate(self._names) if name in names and index not in self._taken]

    def _filled(self, names: frozenset[str]) -> list[int]:
        return [index for index in self._among(names) if any(row[index].strip() for row in self._sample)]

    def _is_by_turn(self) -> bool:
        if self._given.keys() - {"id", "order"}:
            return bool(self._given.keys() & {"user", "agent"})
        users, agents = ([bool(self._among(rank)) for rank in _RANKS[part]] for part in ("user", "agent"))
        if users[0] and agents[0]:
            return True
        # Beside a column of text or of sides, "customer" and "agent" hold people's names.
        sides = SpeakerSides(self._job)
        others = self._among(SPEAKERS.union(YES_MEANS) - {"user"})
        has_sides = any({"user", "agent"} <= {sides.named(row[index]) for row in self._sample} for index in others)
        return any(users) and any(agents) and not has_sides and not self._filled(_SURELY_TEXTS)

    def _find(self, part: str) -> int | None:
        if part == "speaker":
            return self._speaker()
        ranks = _RANKS[part]
        matches = next(filter(None, map(self._filled, ranks)), None) or next(filter(None, map(self._among, ranks)), [])
        return self._only(part, matches)

    def _only(self, part: str, matches: Sequence[int]) -> int | None:
        if len(matches) > 1:
            names = " or ".join(repr(self._headers[index]) for index in matches)
            raise BadInput(f"{self._place}: the {part} column could be {names}. {PARTS[part]}")
        return matches[0] if matches else None

    def _speaker(self) -> int | None:
        """The column of speakers, chosen by its values, since exports often have both a sender's name and type."""
        sides = SpeakerSides(self._job)

        def score(index: int) -> tuple[int, bool, int]:
            values = [row[index] for row in self._sample]
            if self._names[index] in YES_MEANS:
                return len(values), False, 0
            known = list(filter(sides.knows, values))
            return len(known) * min(len(set(map(plain, known))), 2), len(set(values)) > 1, -len(set(values))

        return max(self._among(SPEAKERS.union(YES_MEANS)), key=score, default=None)

    def _order(self) -> tuple[tuple[int, ...], ...]:
        def share_of_numbers(index: int) -> float:
            return fmean(cell[-1].isdigit() and len(cell) < 20 for row in self._sample if (cell := row[index].strip()))

        # A column with a few bad numbers is still chosen, so that they are refused and the rows do not go unsorted.
        sequences = [index for index in self._filled(_SEQUENCES) if share_of_numbers(index) > 0.5]
        counters = [index for index in self._filled(_COUNTERS) if share_of_numbers(index) == 1]
        moment = self._filled(STAMPS)[:1] or self._filled(_DAYS)[:1] + self._filled(_CLOCKS)[:1]
        if len(moment) == 1 and self._all(moment[0], _BARE_DATE):
            moment += [index for index in self._filled(_CLOCKS)[:1] if self._all(index, _BARE_CLOCK)]
        # A date under these names is when the whole conversation started.
        moment = moment or [index for index in self._filled(_OFFSETS) if self._all(index, _SECONDS)][:1]
        return tuple(tuple(key) for key in (sequences[:1], moment, counters[:1]) if key)

    def _all(self, index: int, shape: re.Pattern[str]) -> bool:
        return all(shape.fullmatch(cell) for row in self._sample if (cell := row[index].strip()))

    def _without_id(self, by_turn: bool) -> str:
        if "id" in self._given:
            return self._given["id"]
        others = [index for index, header in enumerate(self._headers) if header and index not in self._taken]
        if len(self._sample) > 1 and (others or by_turn):
            raise BadInput(
                f"{self._place}: no column is named like a conversation's id. {self._listing()} "
                f"{Remedy.CHOOSE_ID_COLUMN_OR_NONE}" + (f" {Remedy.CHOOSE_ROW_AS_ID}" if by_turn else "")
            )
        self._job.notes.append(f"{self._place}: there is no column of ids, so it was read as one conversation.")
        return NO_COLUMN

    def _missing_columns(self, parts: Sequence[str]) -> BadInput:
        advice = " ".join(PARTS[part] for part in parts)
        if is_log(self._headers) or self._given or len(parts) == 1 and known_headers(self._headers) > 2:
            return BadInput(f"{self._place}: I found no {' or '.join(parts)} column. {self._listing()} {advice}")
        return BadInput(
            f"{self._place}: this table is not a format I know. {self._listing()} "
            f"{Remedy.CHOOSE_COLUMNS} {Remedy.IMPORT_AS_TABLES}"
        )

    def _listing(self) -> str:
        names = [repr(header[:40]) for header in self._headers if header]
        return f"Its columns are {', '.join(names[:30])}{' and more' if names[30:] else ''}."


@lru_cache(256)
def marking_fields(names: tuple[str, ...]) -> tuple[str, ...]:
    """Those of the fields that can mark a message as a private note."""
    return tuple(name for name in names if plain(name) in _MARKS or plain(name) in _KINDS)


def marks(field: str, value: Any) -> bool:
    """Whether this value of a marking field means a private note."""
    if words := _KINDS.get(plain(field)):
        return isinstance(value, str) and plain(value) in words
    return YES.get(str(value).strip().lower()) == _MARKS[plain(field)]


def notes_among(sides: Sequence[Side | None], marked: Sequence[bool]) -> list[bool]:
    """Which messages are private notes: the agent's marked ones.

    If all that both sides say is marked, the whole conversation is private, as a direct message is, and none is a note.
    """
    if not any(marked):
        return list(marked)
    is_direct = "user" in sides and all(mark for side, mark in zip(sides, marked, strict=True) if side != "ignore")
    return [mark and side == "agent" and not is_direct for side, mark in zip(sides, marked, strict=True)]


def aside(who: str, text: str, is_note: bool) -> dict[str, Any]:
    """A message that is not speech, in the form that the dialog's meta keeps."""
    return {"role": who, "content": text, **({"private": True} if is_note else {})}
