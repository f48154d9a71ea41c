"""What the Schema tab's forms and buttons do."""

import json

from turnwise.storage.db.store import Store
from turnwise.storage.errors import BadInput
from turnwise.storage.names import Name
from turnwise.storage.plurals import count
from turnwise.storage.schema import SlotSpec
from turnwise.studio.web.ui.views import Action, Ask, Done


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

    def add(self, ask: Ask) -> Done:
        name = _typed(ask, decoded(ask.text("within")) if ask.text("within") else Name())
        if name.act is None and name.value is None and not (name.slot or "").strip() and not ask.text("within"):
            name = Name(name.domain or "")
        name = self._store.add_name(name, author=ask.who)
        # Values and uses are added one after another, so their list stays in view.
        return Done(f"Added {name}.", {} if name.kind in ("value", "use") else showing(name))

    def describe(self, ask: Ask) -> Done:
        name = decoded(ask.text("subject"))
        if name.kind == "slot":
            spec = SlotSpec(
                kind=ask.text("kind"),
                open={"yes": True, "no": False}.get(ask.text("open")),
                aliases=tuple(dict.fromkeys(filter(None, map(str.strip, ask.text("aliases").split(","))))),
                column=ask.text("column").strip(),
                match=ask.text("match"),  # type: ignore[arg-type]  # the store checks it
                description=ask.text("description").strip(),
            )
            self._store.describe_slot(name, spec)
        else:
            self._store.describe(name, ask.text("description"), role=ask.params.get("role"))
        return Done(f"Saved the description of {name}.")

    def rename(self, ask: Ask) -> Done:
        old = decoded(ask.text("subject"))
        plan = self._store.plan_rename(old, _typed(ask, old))
        if plan.merged:
            return Done(params={"into": encoded(plan.new)})
        labels = self._store.usage().labels[old]
        self._store.rename(old, plan.new, author=ask.who)
        return Done(f"Renamed {old} to {plan.new}. {count(labels, 'label')} followed.", showing(plan.new))

    def merge(self, ask: Ask) -> Done:
        merge = self._store.rename(decoded(ask.text("subject")), decoded(ask.text("into")), author=ask.who, merge=True)
        return Done(f"Merged {merge.old} into {merge.new}. You can undo this under Changes.", showing(merge.new))

    def undo(self, ask: Ask) -> Done:
        merge = self._store.undo_merge(ask.number("merge"))
        return Done(f"{merge.old} is apart from {merge.new} again.")

    def remove(self, ask: Ask) -> Done:
        name = decoded(ask.text("subject"))
        return Done(f"Removed {name}, and kept {count(self._store.remove_name(name), 'label')}.")

    def clear(self, ask: Ask) -> Done:
        cleared = self._store.clear_labels(name := decoded(ask.text("subject")), author=ask.who)
        return Done(f"Cleared {name} from {count(cleared, 'dialog')}. Each one's history keeps what it had.")

    def restore(self, ask: Ask) -> Done:
        self._store.restore_name(name := decoded(ask.text("subject")))
        return Done(f"Restored {name}.")

    def guide(self, ask: Ask) -> Done:
        may_extend = bool(ask.text("extend"))
        self._store.set_guidance(ask.text("guidelines"), may_extend=may_extend, seen=ask.text("seen"))
        return Done("Saved.")


def _typed(ask: Ask, base: Name) -> Name:
    """`base` with the parts that the form has fields for."""
    return Name(*(ask.params.get(f"new_{part}", old) for part, old in base._asdict().items()))
