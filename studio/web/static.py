"""Serve the page's own scripts, styles and templates, which are in assets/web/."""

import json
from pathlib import Path

from starlette.routing import Mount
from starlette.staticfiles import StaticFiles

from turnwise import __version__, assets

FOLDER = Path(assets.__file__).resolve().parent / "web"
# What the tabs share comes first, so that a tab's own rules win.
STYLES = sorted(FOLDER.glob("styles/*.css"), key=lambda path: (path.stem != "page", path.stem != "view", path.stem))
ICON = FOLDER / "icon.svg"

# With the version in the address, no browser runs an older release's cached script.
ADDRESS = f"turnwise/{__version__}"


def route() -> Mount:
    return Mount(f"/{ADDRESS}", StaticFiles(directory=FOLDER))


def text(name: str) -> str:
    return (FOLDER / name).read_text(encoding="utf-8")


def module_call(name: str, call: str) -> str:
    """JavaScript that imports the module `name` and calls one of its functions, such as `mount({ element })`."""
    return f"import(new URL({json.dumps(f'{ADDRESS}/{name}')}, document.baseURI)).then((module) => module.{call})"
