"""The parts of the page that annotators may see and call. Whatever is not granted here is an admin's."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import gradio as gr

NO_API: dict[str, Any] = {"named_endpoints": {}, "unnamed_endpoints": {}}


class Grants:
    def __init__(self) -> None:
        self.components: set[int] = set()
        self.events: set[int] = set()

    @contextmanager
    def granting(self, page: gr.Blocks) -> Iterator[None]:
        """Grant the components, with their server functions, and the events that are made meanwhile."""
        components, events = set(page.blocks), set(page.fns)
        yield
        self.components |= page.blocks.keys() - components
        self.events |= page.fns.keys() - events

    def allow_server_function(self, body: bytes) -> bool:
        return _number(body, "component_id") in self.components

    def allow_event(self, body: bytes) -> bool:
        return _number(body, "fn_index") in self.events

    def config(self, text: str) -> str:
        """Gradio's description of the page, which holds each control's first value, cut down to what is granted."""
        config = json.loads(text)
        parts = {
            "layout": self._pruned(config["layout"]),
            "components": [part for part in config["components"] if part["id"] in self.components],
            "dependencies": [event for event in config["dependencies"] if event["id"] in self.events],
        }
        ids = {**parts, "components": sorted(self.components), "dependencies": sorted(self.events)}
        return json.dumps({**config, **parts, "page": {"": ids}})

    def html(self, text: str) -> str:
        """The same for the page itself, whose scripts hold that description, and one of its API."""
        text = _reassigned(text, "window.gradio_config = ", self.config)
        return _reassigned(text, "window.gradio_api_info = ", lambda _: json.dumps(NO_API))

    def _pruned(self, layout: dict[str, Any]) -> dict[str, Any]:
        if "children" not in layout:
            return layout
        granted = (child for child in layout["children"] if child["id"] in self.components)
        return {**layout, "children": [self._pruned(child) for child in granted]}


def _number(body: bytes, key: str) -> int | None:
    """Only a plain integer counts, so that Gradio cannot read the request as meaning another."""
    try:
        number = json.loads(body)[key]
    except (ValueError, LookupError, TypeError, RecursionError):
        return None
    return number if type(number) is int else None


def _reassigned(html: str, assignment: str, change: Callable[[str], str]) -> str:
    """It fails, and nothing is served, if another Gradio's page lacks the assignment."""
    start = html.index(f"<script>{assignment}") + len(f"<script>{assignment}")
    _, end = json.JSONDecoder().raw_decode(html, start)
    return html[:start] + change(html[start:end]).replace("<", "\\u003c") + html[end:]
