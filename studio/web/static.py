"""The page's own scripts and styles, in assets/page/, and the way a component loads its script."""

import json
from pathlib import Path

from starlette.routing import Mount
from starlette.staticfiles import StaticFiles

from turnwise import __version__, assets

FOLDER = Path(assets.__file__).resolve().parent / "page"
# What the tabs share comes first, so that a tab's own rules win.
STYLES = sorted(FOLDER.glob("*.css"), key=lambda path: (path.stem != "page", path.stem != "view", path.stem))
ICON = FOLDER / "icon.svg"

# With the version in the address, no browser runs an older release's cached script.
ADDRESS = f"turnwise/{__version__}"


def route() -> Mount:
    return Mount(f"/{ADDRESS}", StaticFiles(directory=FOLDER))


def text(name: str) -> str:
    return (FOLDER / Path(name).name).read_text(encoding="utf-8")


def script(name: str) -> str:
    """A `js_on_load` that hands the component to the `mount` function of the module `name`."""
    address = json.dumps(f"{ADDRESS}/{Path(name).name}")
    return (
        f"import(new URL({address}, document.baseURI))"
        ".then((module) => module.mount({ element, props, server, trigger, watch }));"
    )
