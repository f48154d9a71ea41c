"""The usual names of a log's columns or keys, and choosing among those that a file has."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import product

from turnwise.storage.errors import BadInput
from turnwise.storage.formats.io.sources import UnknownFormat
from turnwise.storage.formats.logs.layout import EACH_ROW, NO_COLUMN, PARTS, LogJob
from turnwise.storage.formats.logs.speakers import SpeakerSides, plain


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
    "type role name kind id",
) | {"usertype", "userrole", "messagefrom", "messagetype", "messagesender", "type", "user", "username", "name"}
# These may instead say what kind of message it is, and the other unsure ones who had the conversation.
KINDS = frozenset({"type", "messagetype", "source", "sourceid", "origin"})
SURE_SPEAKERS = SPEAKERS - KINDS - {"name", "user", "username"}
TEXTS = (
    _joined("text message msg content body utterance", "text body content") | {"chatmessage", "chattext"},
    frozenset({"nachricht", "texte", "texto", "mensaje", "mensagem", "messaggio", "bericht", "内容", "消息"}),
    frozenset({"value", "sentence", "said", "words", "comment", "transcription", "transcript", "line", "messages"}),
    frozenset({"parts", "htmlbody", "bodyhtml"}),
)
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
SEQUENCES = _joined("turn seq sequence", "id index idx no nr num number order") | {
    stem + ending for stem, ending in product(_MESSAGE, ("index", "idx", "no", "num", "number", "order", "seq"))
}
_SENT = ("sent", "send", "created", "creation", "received", "posted", "inserted")
STAMPS = _joined("timestamp ts datetime created createdat sent sentat zeitstempel 时间", "utc ms").union(
    map("".join, product((*_MESSAGE, *_SENT), ("time", "timestamp", "datetime"))),
    map("".join, product(_SENT, ("at", "on"))),
    map("".join, product(("time",), _SENT)),
)
DAYS = _joined("date datum fecha messagedate createddate datecreated sentdate datesent 日期", "utc")
_CLOCKS = _joined("time zeit uhrzeit heure hora when", "utc sent")
_OFFSETS = _joined("start starttime begin begintime offset", "ms sec seconds")
_BARE_DATE = re.compile(r"\d{1,4}[./-]\d\d?[./-]\d{1,4}")
_BARE_CLOCK = re.compile(r"\d\d?:\d\d.*")
_NUMBERED = re.compile(r".{0,18}\d")
_SECONDS = re.compile(r"\d{1,8}(?:[.,]\d+)?")
ROUNDED = re.compile(r"(?<!\S)\d(?:[.,]\d+)?[Ee]\+\d\d(?!\S)")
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
_KNOWN = SPEAKERS.union(*IDS, *TEXTS, *_RANKS["user"], *_RANKS["agent"], SEQUENCES, STAMPS, DAYS, _CLOCKS, YES_MEANS)
# Keys that only wrap what is in them.
WRAPPERS = ("message", "data", "payload", "kwargs", "content", "body", "event", "fields", "meta", "metadata", "request")


@lru_cache(4096)
def name_of(path: str) -> str:
    """A header or a path in the form of the usual names: "Sender.Type" and "data.sender_type" are "sendertype"."""
    parts = path.partition(" (column ")[0].split(".")
    while plain("".join(parts)) not in _KNOWN and plain(parts[0]) in WRAPPERS and parts[1:] not in ([], ["id"]):
        del parts[0]
    return plain("".join(parts))


def known_headers(cells: Iterable[str]) -> int:
    """How many of the cells are usual names for a column."""
    return len({name_of(cell) for cell in cells if len(cell) < 40} & _KNOWN)


def has_any(headers: Iterable[str], *names: Collection[str]) -> bool:
    return any(name in each for name in map(name_of, headers) for each in names)


def has_turns(headers: Collection[str]) -> bool:
    """Whether there is a column for each side."""
    return has_any(headers, *_RANKS["user"]) and has_any(headers, *_RANKS["agent"])


def is_log(headers: Collection[str]) -> bool:
    """Whether the headers look like those of a log."""
    signs = (SURE_SPEAKERS, {"user", "username", "messagetype"}, YES_MEANS, *IDS[:2])
    return (has_any(headers, *TEXTS) and has_any(headers, *signs)) or has_turns(headers)


def check_unrounded(ids: str, place: str) -> None:
    if "+" in ids and (rounded := ROUNDED.search(ids)):
        raise BadInput(
            f"{place}: a spreadsheet has rounded an id to {rounded[0]}, so conversations cannot be told apart. "
            "Export the log again, and open that column as text."
        )


@lru_cache(256)
def chat_id_key(keys: tuple[str, ...]) -> str | None:
    """The key of the id, in a record that is a whole conversation."""
    ranks = (IDS[0], {"id", "uuid", "senderid"}, *IDS[1:3])
    return next((key for rank in ranks for key in keys if plain(key) in rank and plain(key)[-2:] == "id"), None)


class Chooser:
    """Chooses a log's columns: those that the layout names, and the rest by their names and first cells."""

    def __init__(self, cells: Mapping[str, Sequence[str]], place: str, job: LogJob) -> None:
        self.cells, self._place, self._survey = cells, place, job.survey
        self._sides, self.given = SpeakerSides(job.layout), job.layout.columns
        self.taken: list[str] = []

    def named(self, part: str) -> list[str]:
        """The columns that fit what the layout says for this part: by header, loosely, or by number."""
        name = self.given.get(part, "").strip()
        return (
            [header for header in self.cells if header == name]
            or [header for header in self.cells if plain(name) and plain(name) == plain(header.split(" (column ")[0])]
            or [header for number, header in enumerate(self.cells, 1) if name == str(number)]
        )

    def choose(self, part: str, candidates: Sequence[str] | None = None) -> str | None:
        """The column for a part, or None. Two that are equally likely are a tie, which only a person can settle."""
        if part in self.given:
            if not (matches := self.named(part)) and self.given[part] not in (NO_COLUMN, EACH_ROW):
                raise self.refusal(f"there is no column {self.given[part]!r}.", PARTS[part])
            if part != "order" and set(matches) & set(self.taken):
                raise BadInput(f"{self._place}: one column is given for two things. Give each its own.")
        elif part == "speaker":
            matches = sorted(self._among(SPEAKERS.union(YES_MEANS)), key=self._speaker_score, reverse=True)[:1]
        else:
            ranked = [*map(self.filled, _RANKS[part]), *map(self._among, _RANKS[part])]
            matches = list(candidates or next(filter(None, ranked), []))
            matches = [each for each in matches if each.count(".") == min(other.count(".") for other in matches)]
        if matches[1:]:
            raise BadInput(
                f"{self._place}: the {part} column could be {' or '.join(map(repr, matches))}. {PARTS[part]}"
            )
        self.taken += matches
        self._survey.columns |= dict.fromkeys([part] if matches else [], "".join(matches))
        return matches[0] if matches else None

    def require(self, part: str) -> str:
        if column := self.choose(part):
            return column
        raise self.refusal(f"I found no {part} column.", PARTS[part])

    def refusal(self, cause: str, advice: str) -> BadInput:
        """An error that lists the columns. If they are not those of a log, it is an `UnknownFormat`."""
        names = [repr(header[:40]) for header in self.cells]
        kind = BadInput if self.is_log() else UnknownFormat
        return kind(
            f"{self._place}: {cause} Its columns are {', '.join(names[:30])}{' …' * bool(names[30:])}. {advice}"
        )

    def is_log(self) -> bool:
        is_named = any(map(self.named, ("speaker", "text", "user", "agent")))
        return is_named or is_log(self.cells) or (has_any(self.cells, *TEXTS) and self.has_sides())

    def has_sides(self) -> bool:
        """Whether a column names speakers. It must show both sides, since "Visitor 8812" alone may be the customer."""
        columns = (self.cells[header] for header in self._among(SPEAKERS - {"user"}))
        return any({"user", "agent"} <= set(map(self._sides.named, cells)) for cells in columns)

    def is_by_turn(self) -> bool:
        """Whether each row has both the user's words and the agent's."""
        if self.given.keys() - {"id", "order"}:
            return bool(self.given.keys() & {"user", "agent"})
        if self._among(_RANKS["user"][0]) and self._among(_RANKS["agent"][0]):
            return True
        # Beside a column of text or of sides, "customer" and "agent" hold people's names.
        has_text = self.filled(TEXTS[0] | TEXTS[1] | {"transcript", "transcription"})
        return has_turns(self.cells) and not has_text and not self.has_sides()

    def order(self) -> list[list[str]]:
        """What to sort by, weightiest first. A date and a time may stand in two columns."""
        if "order" in self.given:
            return [[column]] if (column := self.choose("order")) else []

        def share(header: str, shape: re.Pattern[str]) -> float:
            fits = [bool(shape.fullmatch(cell.strip())) for cell in self.cells[header] if cell.strip()]
            return sum(fits) / len(fits)

        # A column with a few bad numbers is still chosen, so that they are refused and the rows do not go unsorted.
        sequences = [header for header in self.filled(SEQUENCES) if share(header, _NUMBERED) > 0.5]
        counters = [header for header in self.filled(_COUNTERS) if share(header, _NUMBERED) == 1]
        moment = self.filled(STAMPS)[:1] or self.filled(DAYS)[:1] + self.filled(_CLOCKS)[:1]
        if len(moment) == 1 and share(moment[0], _BARE_DATE) == 1:
            moment += [header for header in self.filled(_CLOCKS)[:1] if share(header, _BARE_CLOCK) == 1]
        # A date under these names is when the whole conversation started.
        moment = moment or [header for header in self.filled(_OFFSETS) if share(header, _SECONDS) == 1][:1]
        order = list(filter(None, (sequences[:1], moment, counters[:1])))
        self.taken += [header for key in order for header in key]
        self._survey.columns |= {"order": " and ".join(order[0])} if order else {}
        return order

    def _among(self, names: Collection[str]) -> list[str]:
        given = [header for part in self.given for header in self.named(part)]
        named = (header for header in self.cells if name_of(header) in names and header not in (*self.taken, *given))
        # A column of JSON objects stands for the paths into it.
        return [
            header for header in named if not self.cells[header] or any(cell[:2] != '{"' for cell in self.cells[header])
        ]

    def filled(self, names: Collection[str]) -> list[str]:
        return [header for header in self._among(names) if "".join(self.cells[header]).strip()]

    def _speaker_score(self, header: str) -> tuple[int, bool, bool, int]:
        """Exports often have both a sender's name and type, so the column whose values are known speakers wins."""
        cells, name = self.cells[header], name_of(header)
        known = list(filter(self._sides.knows, cells))
        score = len(cells) if name in YES_MEANS else len(known) * min(len(set(map(plain, known))), 2)
        return score, name not in KINDS, len(set(cells)) > 1, -len(set(cells))
