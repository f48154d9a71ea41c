"""Deciding which side a speaker is on."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from turnwise.storage.formats.logs.layout import Layout, Side

_NAMES: dict[Side, str] = {
    "user": "user usr customer cust client visitor guest caller human enduser contact consumer member patient buyer "
    "shopper requester prompter inbound incoming kunde kundin besucher nutzer benutzer cliente usuario usuário utente "
    "utilisateur visiteur visitante klant klient клиент пользователь "
    "用户 客户 顾客 访客 お客様 ユーザー 고객",
    "agent": "agent assistant bot operator chatbot ai gpt chatgpt model support supportagent liveagent humanagent "
    "virtualagent virtualassistant aiassistant customerservice customersupport rep representative advisor adviser "
    "business staff admin teammate clerk wizard sys outbound outgoing mitarbeiter berater assistent agente asistente "
    "assistente atendente operador operatore opérateur conseiller medewerker оператор бот "
    "客服 助手 オペレーター 상담원",
    "ignore": "tool function developer ipython observation functioncall functionresponse toolcall toolresult "
    "toolresponse",
}
_SIDES = {name: side for side, names in _NAMES.items() for name in names.split()}
MOST_SPEAKERS = 10_000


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
    if side := _SIDES.get(plain(name).removesuffix("messagechunk").rstrip("0123456789")):
        return side
    parts = {_SIDES.get(plain(part)) for part in re.split(r"[()\[\]:#|]| - ", name)} - {None}
    if not parts and (titled := re.fullmatch(r"(?i)(agent|operator|customer|visitor|guest)[ _-]\w+\.?", name.strip())):
        # "Customer care" is no customer, and so only a number may follow those words.
        side = _SIDES[titled[1].lower()]
        return side if side == "agent" or any(map(str.isdigit, name)) else None
    return parts.pop() if len(parts) == 1 else None


def _folded(name: str) -> str:
    """A name as it is compared with the user's choices. Phones write a number with spaces that nobody can type."""
    return " ".join(name.split()).casefold()


class SpeakerSides:
    """Assigns sides to speakers, by the user's choices and then by the usual names."""

    def __init__(self, layout: Layout) -> None:
        given: dict[str, Any] = {_folded(name): side for name, side in layout.speakers.items()}
        self.rest: Side | None = given.pop("*", None)
        parts = {name: [part.replace(r"\*", "*") for part in re.split(r"(?<!\\)\*", name)] for name in given}
        self._exact = {parts[name][0]: side for name, side in given.items() if not parts[name][1:]}
        self._patterns = [(".*".join(map(re.escape, parts[name])), given[name]) for name in given if parts[name][1:]]
        self.given = lru_cache(MOST_SPEAKERS)(self._given)

    def _given(self, name: str) -> Side | None:
        """The side that the user chose for this name, for a pattern that it matches, or for a half of "Sam (U04)"."""
        key = _folded(name)
        matches = (side for pattern, side in self._patterns if re.fullmatch(pattern, key, re.DOTALL))
        halves = (self._exact.get(half) for half in key[:-1].rsplit(" (", 1) if key.endswith(")"))
        return self._exact.get(key) or next(matches, None) or next(filter(None, halves), None)

    def named(self, name: str) -> Side | None:
        """The side that the user chose for this name, or else its usual one. The catch-all "*" is not applied."""
        return self.given(name) or usual_side(name)

    def knows(self, name: str) -> bool:
        return bool(self.named(name)) or is_system(name)

    def of(self, names: Iterable[str]) -> dict[str, Side | None]:
        """The sides of some speakers who appear together. "system" is the agent only if nobody else is."""
        sides = {name: self.named(name) or (None if is_system(name) else self.rest) for name in names}
        system: Side = "ignore" if "agent" in sides.values() else "agent"
        return {name: side or (system if is_system(name) else None) for name, side in sides.items()}

    def has_both(self, names: Iterable[str]) -> bool:
        """Whether the known ones among these names include a user and an agent."""
        return {"user", "agent"} <= set(self.of(filter(self.knows, names)).values())
