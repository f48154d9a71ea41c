"""What the Schema tab's forms and buttons do."""

import json

from turnwise.storage.db.store import Store
from turnwise.storage.errors import BadInput
from turnwise.storage.names import Name
from turnwise.storage.plurals import count
from turnwise.storage.schema import SlotSpec
from turnwise.studio.web.ui.views import Action, ActionResult, ViewRequest


def encoded(name: Name) -> str:
    return json.dumps(name)


def decoded(text: str) -> Name:
    try:
        name = Name(*json.loads(text))
    except (ValueError, TypeError, RecursionError):
        name = Name()
    if not all(part is None or isinstance(part, str) for part in name) or name not in name.patterns():
        raise BadInput("The page asked for something that is no name in a schema. Reload it.")
    return name


def showing(name: Name) -> dict[str, str]:
    """The parameters under which the tab shows this name."""
    return {"section": "acts" if name.act else "slots", "name": encoded(name), "into": "", "page": "", "values": ""}


class SchemaActions:
    def __init__(self, store: Store) -> None:
        self._store = store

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
        name = self._store.schema.add_name(name, author=request.who)
        # Values and uses are added one after another, so their list stays in view.
        return ActionResult(f"Added {name}.", {} if name.kind in ("value", "use") else showing(name))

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
            self._store.schema.describe_slot(name, spec)
        else:
            self._store.schema.describe(name, request.text("description"), role=request.params.get("role"))
        return ActionResult(f"Saved the description of {name}.")

    def rename(self, request: ViewRequest) -> ActionResult:
        old = decoded(request.text("subject"))
        plan = self._store.schema.plan_rename(old, _typed(request, old))
        if plan.merged:
            return ActionResult(params={"into": encoded(plan.new)})
        labels = self._store.schema.usage().labels[old]
        self._store.schema.rename(old, plan.new, author=request.who)
        return ActionResult(f"Renamed {old} to {plan.new}. {count(labels, 'label')} followed.", showing(plan.new))

    def merge(self, request: ViewRequest) -> ActionResult:
        merge = self._store.schema.rename(
            decoded(request.text("subject")), decoded(request.text("into")), author=request.who, merge=True
        )
        return ActionResult(
            f"Merged {merge.old} into {merge.new}. You can undo this under Changes.", showing(merge.new)
        )

    def undo(self, request: ViewRequest) -> ActionResult:
        merge = self._store.schema.undo_merge(request.number("merge"))
        return ActionResult(f"{merge.old} is apart from {merge.new} again.")

    def remove(self, request: ViewRequest) -> ActionResult:
        name = decoded(request.text("subject"))
        return ActionResult(f"Removed {name}, and kept {count(self._store.schema.remove_name(name), 'label')}.")

    def clear(self, request: ViewRequest) -> ActionResult:
        cleared = self._store.schema.clear_labels(name := decoded(request.text("subject")), author=request.who)
        return ActionResult(f"Cleared {name} from {count(cleared, 'dialog')}. Each one's history keeps what it had.")

    def restore(self, request: ViewRequest) -> ActionResult:
        self._store.schema.restore_name(name := decoded(request.text("subject")))
        return ActionResult(f"Restored {name}.")

    def guide(self, request: ViewRequest) -> ActionResult:
        may_extend = bool(request.text("extend"))
        self._store.schema.set_guidance(request.text("guidelines"), may_extend=may_extend, seen=request.text("seen"))
        return ActionResult("Saved.")


def _typed(request: ViewRequest, base: Name) -> Name:
    """`base` with the parts that the form has fields for."""
    return Name(*(request.params.get(f"new_{part}", old) for part, old in base._asdict().items()))
