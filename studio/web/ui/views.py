"""Interactive parts of the page that the server draws. assets/web/ui/view.js is the other end.

A view is a function from its parameters to nodes, with some actions. The browser holds the parameters: the values of
the named fields outside any form, and whatever link buttons and actions have set. They are strings, and untrusted.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from json import dumps
from types import MappingProxyType

from pydantic import BaseModel

from turnwise.storage.errors import BadInput
from turnwise.studio.services.access import Actor
from turnwise.studio.web.ui.nodes import Node, node, note
from turnwise.studio.web.ui.rpc import Handler, Json, widget


@dataclass(frozen=True)
class ViewRequest:
    """Who asks, by their login, and with which parameters. An action also gets its form's fields or its button's."""

    actor: Actor
    params: Mapping[str, str]

    def text(self, name: str) -> str:
        return self.params.get(name, "")

    def number(self, name: str, default: int = 0) -> int:
        text = self.text(name).strip()
        if text and not (text.isascii() and text.isdigit() and len(text) < 19):
            raise BadInput(f"The {name} must be a whole number, not {text[:40]!r}.")
        return int(text) if text else default


@dataclass(frozen=True)
class ActionResult:
    """What an action tells the person, and the parameters that it changes."""

    message: str = ""
    params: Mapping[str, str] = field(default_factory=dict)


Show = Callable[[ViewRequest], Sequence[Node]]
Action = Callable[[ViewRequest], ActionResult]


class _Request(BaseModel):
    params: dict[str, str]
    action: str = ""


def view(
    name: str,
    show: Show,
    actions: Mapping[str, Action] = MappingProxyType({}),
    *,
    refresh_seconds: float = 0,
    calls: Mapping[str, Handler] = MappingProxyType({}),
) -> None:
    """Add a view. It is drawn when its tab or a parameter changes, after an action, and every `refresh_seconds`.

    `calls` are further handlers, for other scripts of the page.
    """

    def draw(actor: Actor, sent: object) -> Json:
        return {"nodes": list(show(ViewRequest(actor, _Request.model_validate(sent).params)))}

    def act(actor: Actor, sent: object) -> Json:
        request = _Request.model_validate(sent)
        if request.action not in actions:
            raise BadInput(f"This page has no action {request.action!r}. Reload it.")
        done = actions[request.action](ViewRequest(actor, request.params))
        return {"message": done.message, "params": dict(done.params)}

    html = f'<div class="tw-view" data-view="{name}" data-refresh="{refresh_seconds}"></div>'
    widget(name, html=html, script="ui/view.js", calls={"draw": draw, "act": act, **calls})


def link_button(label: str, params: Mapping[str, str], *, style: str = "link", enabled: bool = True) -> Node:
    """A button that changes this view's parameters."""
    return node("button", label, style=style, type="button", data_set=dumps(params), **_flag("disabled", not enabled))


def tab_link(label: str, tab: str, params: Mapping[str, str], *, style: str = "link") -> Node:
    """A button that opens the view named like `tab` in lower case, with just these parameters."""
    return node("button", label, style=style, type="button", data_tab=tab, data_set=dumps(params))


def action_button(
    label: str,
    action: str,
    params: Mapping[str, str],
    *,
    confirm: str = "",
    style: str = "button",
    enabled: bool = True,
) -> Node:
    """A button that runs an action, after the question `confirm` if there is one."""
    data = {"data_action": action, "data_with": dumps(params), "data_confirm": confirm}
    return node("button", label, style=style, type="button", **data, **_flag("disabled", not enabled))


def form(
    action: str,
    params: Mapping[str, str],
    *body: Node | None,
    confirm: str = "",
    style: str = "form",
    basis: Mapping[str, str] = MappingProxyType({}),
) -> Node:
    """A form. Submitting it runs the action with `params` and the form's fields.

    Until then the browser tab keeps what is typed, passwords aside, through redrawing and reloading. Meanwhile the view
    also gets the parameters `basis` as they were at the first keystroke, to tell whether the stored data has changed.
    """
    data = {"data_action": action, "data_with": dumps(params), "data_basis": dumps(dict(basis))}
    return node("form", *body, style=style, data_confirm=confirm, **data)


def unsaved() -> Node:
    """A mark, with a button to discard the changes, that shows while its form has any."""
    return node(
        "span",
        note("Not saved yet."),
        node("button", "Discard changes", style="link", type="reset"),
        style="form-changed",
    )


def submit(label: str, *, style: str = "button primary") -> Node:
    return node("button", label, style=style, type="submit")


def labeled(label: str, control: Node) -> Node:
    return node("label", node("span", label), control, style="field")


def text_box(name: str, value: str = "", **attributes: str) -> Node:
    return node("input", style="input", name=name, value=value, dir="auto", autocomplete="off", **attributes)


def text_area(name: str, value: str = "", **attributes: str) -> Node:
    return node("textarea", value, style="input", name=name, dir="auto", **attributes)


def menu(name: str, choices: Iterable[tuple[str, str]], chosen: str = "", **attributes: str) -> Node:
    """A drop-down list of (label, value) pairs."""
    options = (
        node("option", label, value=value, data_key=value, **_flag("selected", value == chosen))
        for label, value in choices
    )
    return node("select", *options, style="input", name=name, **attributes)


def tick(name: str, label: str, checked: bool = False) -> Node:
    """A checkbox, whose parameter is "on" or empty."""
    return node("label", node("input", type="checkbox", name=name, **_flag("checked", checked)), label, style="tick")


def toolbar(*items: Node | None) -> Node:
    return node("div", *items, style="bar")


def switch(label: str, params: Mapping[str, str], *, on: bool) -> Node:
    """One of a row of buttons that choose what the view shows."""
    button = link_button(label, params, style="button")
    button["attributes"]["aria-pressed"] = str(on).lower()
    return button


def paged(request: ViewRequest, total: int, size: int) -> tuple[int, list[Node]]:
    """The offset of the page that was asked for, and a pager if there are other pages."""
    last = max(total - 1, 0) // size
    page = min(request.number("page"), last)
    pager = toolbar(
        link_button("Previous", {"page": str(page - 1)}, style="button", enabled=page > 0),
        note(f"Page {page + 1:,} of {last + 1:,}"),
        link_button("Next", {"page": str(page + 1)}, style="button", enabled=page < last),
    )
    return page * size, [pager] if last else []


def _flag(name: str, on: bool) -> dict[str, str]:
    return {name: ""} if on else {}
