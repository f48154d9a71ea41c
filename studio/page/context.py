"""What each tab is given."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gradio as gr

from turnwise.engine.jobs.workbench import Workbench
from turnwise.storage.project import Project
from turnwise.studio.page.access import ADMINS_ONLY, NotAllowed

# Options for every event. They skip Gradio's queue: its event stream closes whenever it is idle, and an event that is
# queued just then gets no answer until some other event opens it again.
QUIETLY: dict[str, Any] = {"queue": False, "show_progress": "hidden", "api_visibility": "private"}
# For work so long that a proxy would drop a silent request. By default the queue runs one call at a time for all users.
PATIENTLY: dict[str, Any] = {**QUIETLY, "queue": True, "concurrency_limit": 8}


@dataclass(frozen=True)
class Studio:
    project: Project
    workbench: Workbench
    # Uploads and exports: the only files that the page serves, besides its own scripts.
    scratch: Path

    def is_admin(self, who: str) -> bool:
        """Read afresh each time. In a project with no accounts, everyone is."""
        account = self.project.store.account(who)
        return account.role == "admin" if account else not self.project.store.has_accounts()

    def require_admin(self, who: str) -> None:
        if not self.is_admin(who):
            raise NotAllowed(ADMINS_ONLY)


@dataclass(frozen=True)
class Frame:
    """A tab's place on the page."""

    tabs: gr.Tabs
    tab: gr.Tab

    def heartbeat(self, seconds: float) -> list[Any]:
        """Triggers that fire when this tab is chosen, and then every few seconds for as long as it is."""
        timer = gr.Timer(seconds, active=False)
        label = self.tab.label

        def follow(chosen: gr.SelectData) -> gr.Timer:
            return gr.Timer(active=chosen.value == label)

        self.tabs.select(follow, outputs=timer, trigger_mode="multiple", **QUIETLY)
        return [self.tab.select, timer.tick]
