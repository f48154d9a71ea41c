"""Read-only parts of the page, described as trees of nodes.

The browser builds them with text nodes (assets/web/ui/panel.js), so a string is never parsed as HTML, Markdown or a
template, as it would be in Gradio's own labels, toasts and chat window.
"""

from collections.abc import Iterable, Sequence
from typing import Literal, TypedDict

Tone = Literal["info", "success", "warning", "error"]


class Node(TypedDict):
    """An HTML or SVG element. A string among its children is always text."""

    tag: str
    attributes: dict[str, str]
    children: list["Node | str"]


def node(tag: str, *children: Node | str | None, style: str = "", **attributes: str) -> Node:
    """An element. `style` lists classes without their `tw-` prefix, and `_` in an attribute's name becomes `-`."""
    named = {name.replace("_", "-"): value for name, value in attributes.items()}
    if style:
        named["class"] = " ".join(f"tw-{name}" for name in style.split())
    return Node(tag=tag, attributes=named, children=[child for child in children if child])


def heading(text: str) -> Node:
    return node("h2", text)


def note(text: str) -> Node:
    return node("p", text, style="note")


def notice(text: str, tone: Tone = "info") -> Node:
    return node("p", text, style=f"notice {tone}", role="alert" if tone == "error" else "status")


def empty(title: str, advice: str) -> Node:
    return node("div", heading(title), node("p", advice), style="empty")


def card(title: str, *body: Node | None) -> Node:
    return node("section", heading(title), *body, style="card", aria_label=title)


def cards(*items: Node) -> Node:
    return node("div", *items, style="cards")


def figure(text: str) -> Node:
    return node("p", text, style="figure")


def clipped(text: str) -> Node:
    """One line of bounded width, with the whole text as its tooltip."""
    return node("span", text, style="clipped", title=text)


def local_time(time: str) -> Node:
    """An ISO 8601 time, which the browser shows in the viewer's own zone and language."""
    return node("time", time, datetime=time)


def bar(fraction: float) -> Node:
    return node("progress", value=f"{fraction:.3f}", max="1")


def row(*cells: Node | str, **attributes: str) -> Node:
    return node("tr", *(node("td", cell, dir="auto") for cell in cells), **attributes)


def table(columns: Sequence[str], rows: Iterable[Node]) -> Node:
    head = node("thead", node("tr", *(node("th", column) for column in columns)))
    return node("table", head, node("tbody", *rows), style="table")
