"""The sources of guesses made outside the project. For admins only."""

from turnwise.storage.db.suggestions import SuggestionSource
from turnwise.storage.project import Project
from turnwise.studio.services.access import Actor


class SuggestionService:
    """Lists and removes the sources. An import adds one."""

    def __init__(self, project: Project) -> None:
        self._store = project.store

    def sources(self, actor: Actor) -> list[SuggestionSource]:
        actor.require_admin()
        return self._store.suggestions.sources()

    def remove(self, actor: Actor, name: str) -> int:
        """Forget a source's guesses, and return for how many dialogs it had some."""
        actor.require_admin()
        return self._store.suggestions.remove(name)
