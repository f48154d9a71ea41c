"""Deciding which side each speaker is on, and turning their messages into a dialog."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any

from turnwise.storage.content import digest
from turnwise.storage.errors import BadInput, Remedy
from turnwise.storage.formats.logs.layout import LogJob, Side
from turnwise.storage.layers import check_dialog
from turnwise.storage.plurals import count
from turnwise.storage.records import Dialog, Split, Turn, check_length

_NAMES: dict[Side, str] = {
    "user": "user usr customer cust client visitor guest caller human enduser contact consumer member patient buyer "
    "shopper requester prompter inbound incoming kunde kundin besucher nutzer benutzer cliente usuario usuário utente "
    "utilisateur visiteur visitante klant klient клиент пользователь "
    "用户 客户 顾客 访客 お客様 ユーザー 고객",
    "agent": "agent assistant bot operator chatbot ai gpt chatgpt model support supportagent liveagent humanagent "
    "virtualagent virtualassistant aiassistant customerservice customersupport rep representative advisor adviser "
    "staff admin teammate clerk wizard sys outbound outgoing mitarbeiter berater assistent agente asistente "
    "assistente atendente operador operatore opérateur conseiller medewerker оператор бот "
    "客服 助手 オペレーター 상담원",
    "ignore": "tool function developer ipython observation functioncall functionresponse toolcall toolresult "
    "toolresponse",
}
_SIDES = {name: side for side, names in _NAMES.items() for name in names.split()}
_SPLITS: dict[str, Split] = {"train": "train", "dev": "dev", "val": "dev", "validation": "dev", "test": "test"}
MOST_SPEAKERS = 10_000
_MOST_LISTED = 12


@lru_cache(MOST_SPEAKERS)
def plain(name: str) -> str:
    """A header or a speaker without case, spaces or punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


def is_system(name: str) -> bool:
    """Whether the speaker is "system": the agent in research corpora, and elsewhere a prompt or a notice."""
    return name.lower() == "system"


@lru_cache(MOST_SPEAKERS)
def usual_side(name: str) -> Side | None:
    """The side that a name usually means, whole or as part of "Visitor 8812", "Agent (Sam)" or "Sam (Agent)"."""
    if side := _SIDES.get(plain(name).rstrip("0123456789")):
        return side
    parts = {_SIDES.get(plain(part)) for part in re.split(r"[()\[\]:#|]| - ", name)} - {None}
    if not parts and (titled := re.fullmatch(r"(?i)(agent|operator|customer|visitor|guest)[ _-]\w+\.?", name.strip())):
        # "Customer care" is no customer, and so only a number may follow those words.
        side = _SIDES[titled[1].lower()]
        return side if side == "agent" or any(map(str.isdigit, name)) else None
    return parts.pop() if len(parts) == 1 else None


class SpeakerSides:
    """Assigns a side to each speaker of a file, by the user's choices and then by the usual names."""

    def __init__(self, job: LogJob) -> None:
        self._survey = job.survey
        self._given: dict[str, Any] = {name.strip().casefold(): side for name, side in job.layout.speakers.items()}
        self._rest: Side | None = self._given.pop("*", None)
        self._patterns = [
            (re.sub(r"[?[]", r"[\g<0>]", name), side) for name, side in self._given.items() if "*" in name
        ]
        self._known: dict[str, Side | None] = {}

    def given(self, name: str) -> Side | None:
        """The side that the user chose for this name, or for a pattern that matches it."""
        key = name.strip().casefold()
        matches = (side for pattern, side in self._patterns if fnmatchcase(key, pattern))
        return self._given.get(key) or next(matches, None)

    def named(self, name: str) -> Side | None:
        """The side that the user chose for this name, or else its usual one. The catch-all "*" is not applied."""
        return self.given(name) or usual_side(name)

    def knows(self, name: str) -> bool:
        return bool(self.named(name)) or is_system(name)

    def of(self, names: Iterable[str], *, system_answers: bool = True) -> dict[str, Side | None]:
        """The sides of some speakers who appear together. "system" is the agent only if nobody else is."""
        sides: dict[str, Side | None] = {}
        systems = []
        for name in names:
            if name not in self._known:
                if len(self._known) > MOST_SPEAKERS:
                    self._known.clear()
                self._known[name] = self.named(name)
            if (side := self._known[name]) is None and is_system(name):
                systems.append(name)
            else:
                sides[name] = side or self._rest
        for name in systems:
            sides[name] = "agent" if system_answers and "agent" not in sides.values() else "ignore"
        return sides

    def record(self, messages: Mapping[str, int], sides: Mapping[str, Side | None]) -> None:
        """Add message counts and sides to the survey."""
        if len(self._survey.messages) < MOST_SPEAKERS:
            self._survey.messages.update(messages)
            self._survey.sides.update(sides)


def unknown_speakers(place: str, names: Sequence[str], advice: str = "") -> BadInput:
    """The error for speakers whose side is not known."""
    listed = ", ".join(repr(name[:40]) for name in names[:_MOST_LISTED])
    more = f" and {len(names) - _MOST_LISTED:,} more" if names[_MOST_LISTED:] else ""
    return BadInput(
        f"{place}: I cannot tell whose side {listed}{more} {'are' if names[1:] else 'is'} on. "
        f"{Remedy.CHOOSE_SIDES}{advice}"
    )


def note_ignored(job: LogJob, name: str, messages: Counter[str], silent: int) -> None:
    """Add notes on the messages that are not speech, and on the `silent` conversations that were left out."""
    if messages:
        counts = ", ".join(f"{speaker[:40]!r} ({n:,})" for speaker, n in messages.most_common(_MOST_LISTED))
        job.notes.append(f"{name}: messages that are not speech were kept in meta: {counts}.")
    if silent:
        job.notes.append(f"{name}: left out {count(silent, 'conversation')} in which neither side speaks.")


def turns_of(said: Iterable[tuple[Side | None, str]]) -> list[Turn]:
    """Pair each run of the user's messages with the agent's next run, as a turn."""
    runs: list[tuple[list[str], list[str]]] = []
    for side, text in said:
        if not runs or (side == "user" and runs[-1][1]):
            runs.append(([], []))
        runs[-1][side == "agent"].append(text)
    return [Turn("\n".join(user), "\n".join(agent)) for user, agent in runs]


def dialog_of(name: str, turns: Sequence[Turn], meta: dict[str, Any], part: str = "") -> Dialog:
    """A checked dialog. A missing id becomes a hash of the text. The split comes from `meta`, or else from `part`."""
    check_length(len(turns))
    said = (value for key, value in meta.items() if key.lower() in ("split", "data_split") and isinstance(value, str))
    split = _SPLITS.get(next(said, part).strip().lower())
    dialog = Dialog(name or digest(turns)[:16], tuple(turns), split, meta=meta or None)
    check_dialog(dialog)
    return dialog
