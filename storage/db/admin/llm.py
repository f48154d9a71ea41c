"""What a project keeps about the team's LLM: its settings, the tokens spent, its last failure and its replies."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from typing import Any

from turnwise.storage.db import suggestions
from turnwise.storage.db.connection import Database, now
from turnwise.storage.db.tables import DocumentRow
from turnwise.storage.errors import NotReady, TurnwiseError
from turnwise.storage.settings import LLM_SOURCE, LlmSettings, SettingsFile

_REPLY = "llm reply"


class OverBudget(NotReady):
    """The next request might cost more tokens than are left."""


class Outdated(TurnwiseError):
    """Dialogs were deleted, or names changed, since the questions were made. Nothing more of them is sent or kept."""


@dataclass(frozen=True)
class LlmUsage:
    """What has been asked so far, of any endpoint."""

    tokens: int = 0
    requests: int = 0
    failures: int = 0
    problem: str = ""  # why the last request failed, if it did
    problem_time: str = ""


class LlmLedger:
    """Keeps the account of the LLM's requests, which every process shares."""

    def __init__(self, database: Database, settings: SettingsFile) -> None:
        self._database, self._settings = database, settings

    def settings(self) -> LlmSettings:
        """What the settings file says now."""
        return self._settings.current().llm

    def configure(self, **values: Any) -> None:
        with self._database.writing():
            self._settings.change({f"llm.{key}": value for key, value in values.items()})
            self._update(problem="")

    def usage(self) -> LlmUsage:
        return LlmUsage(**self._database.document("llm", "usage") or {})

    def reserve(self, tokens: int, budget: int) -> None:
        """Charge for a request before it is sent, so that neither a crash nor a second process overspends."""
        with self._database.writing():
            usage = self.usage()
            if usage.tokens + tokens > budget:
                raise OverBudget(f"The LLM has used {usage.tokens:,} of its {budget:,} tokens, and needs more.")
            self._update(tokens=usage.tokens + tokens, requests=usage.requests + 1)

    def settle(self, reserved: int, spent: int, problem: str) -> None:
        """Correct the charge once a request has ended."""
        with self._database.writing():
            usage = self.usage()
            self._update(tokens=max(usage.tokens + spent - reserved, 0), failures=usage.failures + bool(problem))
            self.report(problem)

    def report(self, problem: str) -> None:
        with self._database.writing():
            self._update(problem=problem, problem_time=now())

    def reply(self, key: str) -> str | None:
        cached: str | None = self._database.document(_REPLY, key)
        return cached

    def put_reply(self, key: str, text: str) -> None:
        with self._database.writing():
            self._database.put_document(_REPLY, key, text)

    def moment(self) -> tuple[int, int]:
        """Take this before reading the dialogs to ask about. A deletion, a restore or a rename changes it."""
        return self._database.count("purges"), self._database.count("reshaped")

    @contextmanager
    def unless_outdated(self, moment: tuple[int, int]) -> Iterator[None]:
        """A transaction, during which no deletion can come. Raises `Outdated` if one has come since the moment."""
        with self._database.writing():
            if self.moment() != moment:
                raise Outdated("Dialogs were deleted or names changed while the LLM was being asked. Ask again.")
            yield

    def _update(self, **changes: Any) -> None:
        self._database.put_document("llm", "usage", asdict(replace(self.usage(), **changes)))


def forget_replies(database: Database, *, guesses_too: bool) -> None:
    """Empty the cache, and remove the guesses too if a prompt for another dialog may have shown what is now deleted."""
    database.change(DocumentRow.delete().where(DocumentRow.kind == _REPLY))
    for source in suggestions.listed(database) if guesses_too else ():
        if source.startswith(LLM_SOURCE):
            suggestions.remove(database, source)
