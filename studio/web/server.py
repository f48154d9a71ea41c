"""Launch the page, with Gradio's defaults changed wherever they would expose or leak something."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import gradio as gr
from starlette.middleware import Middleware

from turnwise.engine.runtime.model_runtime import ModelRuntime
from turnwise.storage.errors import TurnwiseError
from turnwise.storage.project import Project
from turnwise.storage.scratch import scratch_folder
from turnwise.studio.web import static
from turnwise.studio.web.app import build_page
from turnwise.studio.web.auth.access import Login
from turnwise.studio.web.auth.middleware import LARGEST_UPLOAD, AuthMiddleware
from turnwise.studio.web.auth.permissions import Grants
from turnwise.studio.web.auth.routes import routes
from turnwise.studio.web.auth.sessions import Sessions
from turnwise.studio.web.context import Studio


@dataclass(frozen=True)
class Addresses:
    local: str
    public: str | None


@contextmanager
def serving(
    project: Project, runtime: ModelRuntime, *, host: str, port: int, share: bool, login: Login | None, is_demo: bool
) -> Iterator[Addresses]:
    host = f"[{host.strip('[]')}]" if ":" in host else host
    door, grants = Sessions(project.store.accounts, login), Grants()
    # Gradio's own folder for uploads is shared with every other Gradio app, served by them all, and never emptied.
    with (
        scratch_folder() as scratch,
        _environment("GRADIO_TEMP_DIR", str(scratch)),
        _environment("no_proxy", _unproxied(host)),
    ):
        page = build_page(Studio(project, runtime, scratch), is_demo=is_demo, grants=grants)
        gate = Middleware(AuthMiddleware, door=door, grants=grants, scratch=scratch, epoch=project.store.epoch)
        try:
            _, local, public = page.launch(
                server_name=host,
                server_port=port,
                share=share,
                auth=None if door.way() == "open" else door.admits,
                blocked_paths=_private_paths(project, scratch),
                max_file_size=LARGEST_UPLOAD,
                app_kwargs={"routes": [static.route(), *routes(door, project.path)], "middleware": [gate]},
                # The gate refuses other sites' pages. Gradio's own check would take a proxy's address for one.
                trusted_origins="*",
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
                # Otherwise Gradio fails unless the page renders within three seconds, which a busy machine can miss.
                _frontend=False,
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
def _environment(name: str, value: str) -> Iterator[None]:
    before = os.environ.get(name)
    os.environ[name] = value
    try:
        yield
    finally:
        del os.environ[name]
        if before is not None:
            os.environ[name] = before


def _unproxied(host: str) -> str:
    """`no_proxy`, with the studio's own address in it. Gradio calls the page as it starts, and would ask HTTP_PROXY."""
    listed = os.environ.get("no_proxy", os.environ.get("NO_PROXY", ""))  # noqa: SIM112
    return listed if listed == "*" else ",".join(filter(None, (listed, "localhost", host.strip("[]"))))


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
