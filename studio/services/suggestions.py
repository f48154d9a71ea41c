"""The sources of guesses made outside the project: imported ones, and the team's own LLM. For admins only."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from turnwise.storage.db.admin.llm import LlmUsage
from turnwise.storage.db.suggestions import SuggestionSource
from turnwise.storage.errors import BadInput, TurnwiseError
from turnwise.storage.project import Project
from turnwise.storage.records import Split
from turnwise.storage.settings import LLM_KEY, LlmSettings
from turnwise.studio.services.access import Actor

# Someone is waiting for a command, so it gives up after this many failures in a row.
MOST_FAILURES = 5


@dataclass(frozen=True)
class LlmStatus:
    """The LLM's settings, and how it is doing."""

    settings: LlmSettings
    usage: LlmUsage
    has_key: bool

    @property
    def tokens_left(self) -> int:
        return max(self.settings.budget - self.usage.tokens, 0)


class SuggestionService:
    """Lists and removes the sources, and turns the LLM on and off. An import adds any other source."""

    def __init__(self, project: Project) -> None:
        self._store = project.store

    def sources(self, actor: Actor) -> list[SuggestionSource]:
        actor.require_admin()
        return self._store.suggestions.sources()

    def remove(self, actor: Actor, name: str) -> int:
        """Forget a source's guesses, and return for how many dialogs it had some."""
        actor.require_admin()
        return self._store.suggestions.remove(name)

    def llm_status(self, actor: Actor) -> LlmStatus:
        actor.require_admin()
        return LlmStatus(self._store.llm.settings(), self._store.llm.usage(), bool(os.environ.get(LLM_KEY, "").strip()))

    def turn_on_llm(self, actor: Actor, url: str, model: str, budget: int) -> None:
        """Write these to the settings file. A running studio then starts asking."""
        actor.require_admin()
        if not (url.strip() and model.strip()):
            raise BadInput("Give both the endpoint's address and the model's name.")
        self._store.llm.configure(url=url.strip(), model=model.strip(), budget=budget)

    def turn_off_llm(self, actor: Actor) -> None:
        """Nothing more is sent. The guesses so far stay until their source is removed."""
        actor.require_admin()
        self._store.llm.configure(url="")

    def ask_llm(self, actor: Actor, split: Split | None, progress: Callable[[str, float], None] | None = None) -> None:
        """Get the guesses that a studio would get next, or else those for a split's labeled dialogs."""
        actor.require_admin()
        from turnwise.engine.jobs.llm import Guesser, upcoming

        store, guesser = self._store, Guesser(self._store, most_failures=MOST_FAILURES)
        wanted = partial(store.dialogs.iterate, splits=(split,), checked=True) if split else partial(upcoming, store)
        asked, total = 0, len(list(wanted()))
        while guesser.step(wanted):
            asked += 1
            if progress:
                progress("Asking the LLM", min(asked / max(total, 1), 1.0))
        if guesser.failures:
            raise TurnwiseError(f"Some turns got no guess. {store.llm.usage().problem}")
