"""What the Schema tab's forms and buttons do."""

import json

from turnwise.storage.errors import BadInput
from turnwise.storage.names import Name
from turnwise.storage.plurals import count
from turnwise.storage.schema import SlotSpec
from turnwise.studio.services.schema import Guidelines, SchemaService
from turnwise.studio.web.ui.views import Action, ActionResult, ViewRequest


def encoded(name: Name) -> str:
    """A name as a view's parameter."""
    return json.dumps(name)


def decoded(text: str) -> Name:
    """The name that a view's parameter holds."""
    try:
        name = Name(*json.loads(text))
    except (ValueError, TypeError, RecursionError):
        name = Name()
    if not all(part is None or isinstance(part, str) for part in name) or name not in name.patterns():
        raise BadInput("The page asked for something that is no name in a schema. Reload it.")
    return name


def params_for(name: Name) -> dict[str, str]:
    """The parameters under which the tab shows this name."""
    return {"section": "acts" if name.act else "slots", "name": encoded(name), "into": "", "page": "", "values": ""}


class SchemaActions:
    """Turns each of the tab's forms into a call of the schema service, and words the outcome."""

    def __init__(self, service: SchemaService) -> None:
        self._service = service

    def by_name(self) -> dict[str, Action]:
        actions = (
            self.add,
            self.describe,
            self.rename,
            self.merge,
            self.undo,
            self.remove,
            self.clear,
            self.restore,
            self.guide,
        )
        return {action.__name__: action for action in actions}

    def add(self, request: ViewRequest) -> ActionResult:
        name = _typed(request, decoded(request.text("within")) if request.text("within") else Name())
        if name.act is None and name.value is None and not (name.slot or "").strip() and not request.text("within"):
            name = Name(name.domain or "")
        name = self._service.add(request.actor, name)
        # Values and uses are added one after another, so their list stays in view.
        return ActionResult(f"Added {name}.", {} if name.kind in ("value", "use") else params_for(name))

    def describe(self, request: ViewRequest) -> ActionResult:
        name = decoded(request.text("subject"))
        if name.kind == "slot":
            spec = SlotSpec(
                kind=request.text("kind"),
                open={"yes": True, "no": False}.get(request.text("open")),
                aliases=tuple(dict.fromkeys(filter(None, map(str.strip, request.text("aliases").split(","))))),
                column=request.text("column").strip(),
                match=request.text("match"),  # type: ignore[arg-type]  # the store checks it
                description=request.text("description").strip(),
            )
            self._service.describe_slot(request.actor, name, spec)
        else:
            self._service.describe(request.actor, name, request.text("description"), role=request.params.get("role"))
        return ActionResult(f"Saved the description of {name}.")

    def rename(self, request: ViewRequest) -> ActionResult:
        old = decoded(request.text("subject"))
        outcome = self._service.rename(request.actor, old, _typed(request, old))
        new = outcome.rename.new
        if outcome.rename.merged:
            return ActionResult(params={"into": encoded(new)})
        return ActionResult(f"Renamed {old} to {new}. {count(outcome.labels, 'label')} followed.", params_for(new))

    def merge(self, request: ViewRequest) -> ActionResult:
        merge = self._service.merge(request.actor, decoded(request.text("subject")), decoded(request.text("into")))
        return ActionResult(
            f"Merged {merge.old} into {merge.new}. You can undo this under Changes.", params_for(merge.new)
        )

    def undo(self, request: ViewRequest) -> ActionResult:
        merge = self._service.undo_merge(request.actor, request.number("merge"))
        return ActionResult(f"{merge.old} is apart from {merge.new} again.")

    def remove(self, request: ViewRequest) -> ActionResult:
        name = decoded(request.text("subject"))
        kept = self._service.remove(request.actor, name)
        return ActionResult(f"Removed {name}, and kept {count(kept, 'label')}.")

    def clear(self, request: ViewRequest) -> ActionResult:
        cleared = self._service.clear_labels(request.actor, name := decoded(request.text("subject")))
        return ActionResult(f"Cleared {name} from {count(cleared, 'dialog')}. Each one's history keeps what it had.")

    def restore(self, request: ViewRequest) -> ActionResult:
        self._service.restore(request.actor, name := decoded(request.text("subject")))
        return ActionResult(f"Restored {name}.")

    def guide(self, request: ViewRequest) -> ActionResult:
        typed = Guidelines(request.text("seen"), request.text("guidelines"), bool(request.text("extend")))
        self._service.set_guidelines(request.actor, typed)
        return ActionResult("Saved.")


def _typed(request: ViewRequest, base: Name) -> Name:
    """`base` with the parts that the form has fields for."""
    return Name(*(request.params.get(f"new_{part}", old) for part, old in base._asdict().items()))
