"""Launch the page, with Gradio's defaults changed wherever they would expose or leak something."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import gradio as gr
from starlette.middleware import Middleware

from turnwise.engine.jobs.workbench import Workbench
from turnwise.storage.errors import TurnwiseError
from turnwise.storage.project import Project
from turnwise.studio.page import static
from turnwise.studio.page.access import Login
from turnwise.studio.page.app import build_page
from turnwise.studio.page.context import Studio
from turnwise.studio.page.logins.door import Door
from turnwise.studio.page.logins.gate import Gate
from turnwise.studio.page.logins.grants import Grants
from turnwise.studio.page.logins.routes import routes

LARGEST_UPLOAD = "2gb"
SCRATCH_VARIABLE = "GRADIO_TEMP_DIR"


@dataclass(frozen=True)
class Addresses:
    local: str
    public: str | None


@contextmanager
def serving(
    project: Project, workbench: Workbench, *, host: str, port: int, share: bool, login: Login | None, is_demo: bool
) -> Iterator[Addresses]:
    host = f"[{host.strip('[]')}]" if ":" in host else host
    door, grants = Door(project.store, login), Grants()
    with _private_scratch() as scratch:
        page = build_page(Studio(project, workbench, scratch), is_demo=is_demo, grants=grants)
        gate = Middleware(Gate, door=door, grants=grants, scratch=scratch)
        try:
            _, local, public = page.launch(
                server_name=host,
                server_port=port,
                share=share,
                auth=None if door.way() == "open" else door.admits,
                blocked_paths=_private_paths(project, scratch),
                max_file_size=LARGEST_UPLOAD,
                app_kwargs={"routes": [static.route(), *routes(door)], "middleware": [gate]},
                theme=_theme(),
                css_paths=static.STYLES,
                favicon_path=static.ICON,
                footer_links=[],
                run_history=False,
                enable_monitoring=False,
                ssr_mode=False,
                mcp_server=False,
                prevent_thread_lock=True,
                quiet=True,
            )
        except OSError as error:
            raise TurnwiseError(f"cannot listen on {host}, port {port}: choose another port with --port") from error
        # The tunnel stays open. While this is set, Gradio's page loads its scripts from an outside host.
        page.share = False
        try:
            yield Addresses(local, public)
        finally:
            page.close(verbose=False)


@contextmanager
def _private_scratch() -> Iterator[Path]:
    """Gradio's own folder for uploads is shared with every other Gradio app, served by them all, and never emptied."""
    before = os.environ.get(SCRATCH_VARIABLE)
    with tempfile.TemporaryDirectory(prefix="turnwise-", ignore_cleanup_errors=True) as folder:
        os.environ[SCRATCH_VARIABLE] = str(Path(folder).resolve())
        try:
            yield Path(folder).resolve()
        finally:
            del os.environ[SCRATCH_VARIABLE]
            if before is not None:
                os.environ[SCRATCH_VARIABLE] = before


def _private_paths(project: Project, scratch: Path) -> list[str]:
    """The project's folder; or, where that holds the scratch folder too (a home folder may), all else in it."""
    folder = project.path.resolve()
    if not scratch.is_relative_to(folder):
        return [str(folder)]
    paths = {*folder.iterdir(), project.checkpoints.resolve()}
    return [str(path) for path in paths if not scratch.is_relative_to(path)]


def _theme() -> gr.Theme:
    # The system's fonts: a web font would be a request to an outside host, and would lack most scripts.
    return gr.themes.Base(
        primary_hue="indigo",
        neutral_hue="slate",
        font=[gr.themes.Font(name) for name in ("system-ui", "Segoe UI", "Helvetica Neue", "Arial", "sans-serif")],
        font_mono=[gr.themes.Font("monospace")],
    ).set(
        button_primary_background_fill="*primary_600",
        button_primary_background_fill_hover="*primary_700",
        button_large_text_size="*text_md",
        button_large_text_weight="500",
        button_secondary_background_fill="*neutral_100",
        button_secondary_background_fill_dark="*neutral_700",
        block_background_fill_dark="*neutral_900",
        color_accent="*primary_500",
    )
