"""The parts of the page that annotators may see and call. Whatever is not granted here is an admin's."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import gradio as gr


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

    def page_in(self, config: dict[str, Any]) -> dict[str, Any]:
        """The granted parts, as an entry for the `page` table of Gradio's config."""
        return {
            "layout": self._pruned(config["layout"]),
            "components": sorted(self.components),
            "dependencies": sorted(self.events),
        }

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
