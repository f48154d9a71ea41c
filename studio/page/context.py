"""What each tab is given."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gradio as gr

from turnwise.engine.jobs.workbench import Workbench
from turnwise.storage.project import Project

# Options for every event. By default Gradio runs one call at a time for all users, and covers outputs with a spinner.
QUIETLY: dict[str, Any] = {"concurrency_limit": 8, "show_progress": "hidden", "api_visibility": "private"}


@dataclass(frozen=True)
class Studio:
    project: Project
    workbench: Workbench
    # Uploads and exports: the only files that the page serves, besides its own scripts.
    scratch: Path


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

        self.tabs.select(follow, outputs=timer, queue=False, trigger_mode="multiple", **QUIETLY)
        return [self.tab.select, timer.tick]
