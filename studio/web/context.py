"""What each tab is given."""

from dataclasses import dataclass
from pathlib import Path

import gradio as gr

from turnwise.engine.runtime.model_runtime import ModelRuntime
from turnwise.storage.project import Project
from turnwise.studio.services.access import NotAllowed
from turnwise.studio.web.auth.access import ADMINS_ONLY


@dataclass(frozen=True)
class Studio:
    project: Project
    runtime: ModelRuntime
    # Uploads and exports: the only files that the page serves, besides its own scripts.
    scratch: Path

    def is_admin(self, who: str) -> bool:
        """Read afresh each time. In a project with no accounts, everyone is."""
        account = self.project.store.accounts.find(who)
        return account.role == "admin" if account else not self.project.store.accounts.exist()

    def require_admin(self, who: str) -> None:
        if not self.is_admin(who):
            raise NotAllowed(ADMINS_ONLY)


@dataclass(frozen=True)
class Frame:
    """A tab's place on the page."""

    tabs: gr.Tabs
    tab: gr.Tab
