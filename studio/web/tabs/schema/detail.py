"""One domain, slot, value or act in the Schema tab: its labels, and the forms that change it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from turnwise.storage.db.store import Store
from turnwise.storage.db.usage import Usage
from turnwise.storage.errors import BadInput
from turnwise.storage.names import Name
from turnwise.storage.plurals import count
from turnwise.storage.records import DONTCARE
from turnwise.storage.schema import Ontology, SlotSpec
from turnwise.studio.web.tabs.schema.actions import decoded, encoded, showing
from turnwise.studio.web.ui.nodes import Node, node, note, notice, row, table
from turnwise.studio.web.ui.views import (
    ViewRequest,
    action_button,
    form,
    labeled,
    link_button,
    menu,
    paged,
    submit,
    tab_link,
    text_box,
    toolbar,
    unsaved,
)

ROWS = 25
MOST_SUGGESTED = 300
MOST_CLASHES_SHOWN = 8
KINDS = {"domain": "Domain", "slot": "Slot", "value": "Value", "act": "Act", "use": "Use of an act"}
ROLES = (
    *("inform", "deny", "affirm", "negate", "alternatives", "restart"),
    *("request", "confirm", "implicit_confirm", "select", "offer", "cannot_help"),
)
MATCHES = (
    ("equals it", "equal"),
    ("is at least it", "at_least"),
    ("is at most it", "at_most"),
    ("lists it", "includes"),
)


@dataclass(frozen=True)
class Sheet:
    """The schema at one moment."""

    ontology: Ontology
    usage: Usage
    catalog: frozenset[Name]

    @classmethod
    def of(cls, store: Store) -> "Sheet":
        return cls(store.ontology(), store.schema.usage(), frozenset(store.schema.catalog()))

    def within(self, parent: Name, kind: str) -> list[Name]:
        """The names of one kind that `parent` covers, without those removed, in alphabetical order."""
        found = (name for name in self.catalog if parent.covers(name) and name.kind == kind)
        kept = (name for name in found if not self.ontology.names.is_removed(name))
        return sorted(kept, key=lambda name: (str(name).casefold(), str(name)))

    def used_by(self, name: Name) -> str:
        return f"{count(self.usage.labels[name], 'label')} in {count(self.usage.dialogs[name], 'dialog')}"


def detail(store: Store, sheet: Sheet, name: Name, request: ViewRequest) -> Node:
    subject = {"subject": encoded(name)}
    title = node("div", node("span", KINDS[name.kind], style="schema-kind"), _title(name))
    used = note(f"Used by {sheet.used_by(name)}" if sheet.usage.labels[name] else "No label uses it")
    in_states = name.as_slot in sheet.ontology.schema.slots
    if sheet.usage.labels[name]:
        used = toolbar(used, browsing(name))
    body: Sequence[Node | None]
    if sheet.ontology.names.is_removed(name):
        own = name in sheet.ontology.names.removed
        told = "It was removed" if own else "It is part of something that was removed"
        clear = toolbar(clearing(sheet, name, style="button")) if sheet.usage.labels[name] else None
        body = [notice(f"{told}, so it is not offered, learned or proposed.", "warning"), clear]
        button = action_button("Restore", "restore", subject) if own else None
    elif name.value == DONTCARE:
        body, button = [note("This value is reserved: every slot has it, under this name.")], None
    else:
        merging = _merging(store, sheet, name, decoded(request.text("into"))) if request.text("into") else None
        if name.kind == "slot" and not in_states:
            rest = [note("Only acts name it. No state holds it until you add it as a slot.")]
        else:
            rest = [_describing(sheet, name), *_parts(sheet, name, request)]
        body = [merging or _renaming(sheet, name), *rest]
        button = action_button("Remove…", "remove", subject, confirm=_removal(sheet, name))
    return node("section", node("header", title, used, button), *body, style="schema-detail", data_key=encoded(name))


def browsing(name: Name) -> Node:
    """A link to the dialogs whose labels use a name."""
    return tab_link("Browse", "Browse", {"slot": encoded(name)})


def clearing(sheet: Sheet, name: Name, *, style: str = "link") -> Node:
    """A button that takes a removed name out of the labels."""
    question = (
        f"Clear the {sheet.used_by(name)} that use {name}?\n\n"
        "They leave the dialogs and exports, and restoring the name will not bring them back. "
        "Each dialog's history keeps them."
    )
    return action_button("Clear its labels…", "clear", {"subject": encoded(name)}, confirm=question, style=style)


def _title(name: Name) -> Node:
    parent = {"slot": Name(name.domain), "value": name.head, "use": Name(act=name.act)}.get(name.kind)
    if parent is None:
        return node("h2", str(name), dir="auto")
    return node("h2", link_button(str(parent), showing(parent)), " › ", node("bdi", own_part(name)))


def own_part(name: Name) -> str:
    """What tells a name from the others in its list."""
    if name.kind == "use":
        return f"{name.domain or '(no domain)'} · {name.slot or '(no slot)'}"
    return name.value or name.slot or str(name)


def _removal(sheet: Sheet, name: Name) -> str:
    used = "No label uses it."
    if sheet.usage.labels[name]:
        used = f"It is used by {sheet.used_by(name)}. They stay in the dialogs and exports until you clear them."
    return f"Remove {name}?\n\n{used} It will no longer be offered, learned or proposed. You can restore it."


def suggesting(field: str, label: str, value: str, choices: Iterable[str], **attributes: str) -> Node:
    """A text box with a list of likely entries."""
    listed = f"tw-schema-{field}-{label}".replace(" ", "-")
    options = (node("option", value=choice) for choice in list(dict.fromkeys(choices))[:MOST_SUGGESTED])
    box = labeled(label, text_box(field, value, list=listed, **attributes))
    return node("div", box, node("datalist", *options, id=listed), style="schema-field")


def _renaming(sheet: Sheet, name: Name) -> Node:
    parts = {"slot": ("domain", "slot"), "use": ("domain", "act", "slot")}.get(name.kind, (name.kind,))
    others = sheet.within(name.head if name.value else Name(), name.kind)
    others.sort(key=lambda other: -sheet.usage.labels[other])
    fields = (
        suggesting(f"new_{part}", f"{part.title()} name", getattr(name, part), (getattr(each, part) for each in others))
        for part in parts
    )
    hint = note("To merge, give a name that is in use.")
    return form("rename", {"subject": encoded(name)}, *fields, submit("Rename or merge", style="button"), hint)


def _merging(store: Store, sheet: Sheet, old: Name, new: Name) -> Node:
    back = link_button("Cancel", {"into": ""}, style="button")
    try:
        clashes = store.schema.clashes(store.schema.plan_rename(old, new))
    except BadInput as error:
        return node("div", notice(str(error), "error"), toolbar(back), style="schema-merge")
    said = [node("p", f"{sheet.used_by(old)} will move to {new}, which has {sheet.used_by(new)}.")]
    if clashes.turns:
        where = f"{count(clashes.turns, 'turn')} in {count(len(clashes.dialogs), 'dialog')}"
        rule = f"There the value of {new} wins. The other stays stored, and undoing the merge brings it back."
        links = (
            node("button", id, style="link", type="button", data_dialog=id, dir="auto")
            for id in clashes.dialogs[:MOST_CLASHES_SHOWN]
        )
        said += [notice(f"The two have different values on {where}. {rule}", "warning"), toolbar(note("Open:"), *links)]
    elif old.kind in ("domain", "slot"):
        said.append(note("No turn has different values in the two."))
    merge = action_button("Merge", "merge", {"subject": encoded(old), "into": encoded(new)}, style="button primary")
    return node("div", node("h3", f"Merge {old} into {new}?"), *said, toolbar(merge, back), style="schema-merge")


def _describing(sheet: Sheet, name: Name) -> Node:
    schema = sheet.ontology.schema
    text, fields = schema.notes.get(name, ""), []
    if name.kind == "slot":
        spec = schema.slots.get(name.as_slot, SlotSpec())
        text, columns = (
            spec.description,
            (c for entity in sheet.ontology.tables.get(name.domain or "", ()) for c in entity),
        )
        takes = (("Learn from labels", ""), ("Allowed", "yes"), ("None", "no"))
        fields = [
            suggesting("kind", "Kind", spec.kind, ("time", "number", *(each.kind for each in schema.slots.values()))),
            labeled("Other names, with commas", text_box("aliases", ", ".join(spec.aliases))),
            labeled("Unlisted values", menu("open", takes, {None: "", True: "yes", False: "no"}[spec.open])),
            suggesting("column", "Table column", spec.column, columns, placeholder=name.slot or ""),
            labeled("An entity's cell", menu("match", MATCHES, spec.match)),
        ]
    elif name.kind == "act":
        role = schema.roles.get(name.act or "", "")
        choices = ((each or "None", each) for each in dict.fromkeys(("", *ROLES, role)))
        fields = [labeled("Role, for the models", menu("role", choices, role))]
    description = node("div", labeled("Description", text_box("description", text)), style="schema-wide")
    save = toolbar(submit("Save description", style="button"), unsaved())
    return form("describe", {"subject": encoded(name)}, description, *fields, save, style="form schema-describe")


def _parts(sheet: Sheet, name: Name, request: ViewRequest) -> list[Node]:
    """A domain's slots, a slot's values or an act's uses."""
    if name.kind == "domain":
        kind, fields = "slot", [labeled("New slot", text_box("new_slot", required=""))]
    elif name.kind == "slot":
        kind, fields = "value", [labeled("New value", text_box("new_value", required=""))]
    elif name.kind == "act":
        slots = sheet.within(Name(), "slot")
        domains = suggesting("new_domain", "In domain", "", map(str, sheet.within(Name(), "domain")))
        kind, fields = "use", [domains, suggesting("new_slot", "About slot", "", map(own_part, slots))]
    else:
        return []
    adding = form("add", {"within": encoded(name)}, *fields, submit(f"Add {kind}", style="button"))
    parts = sorted(sheet.within(name, kind), key=lambda part: -sheet.usage.labels[part])
    if not parts:
        return [node("div", adding, style="schema-parts"), note(f"It has no {kind}s yet.")]
    wanted = request.text("values")
    finding = (
        labeled(f"Find a {kind}", text_box("values", wanted, type="search")) if len(parts) > ROWS or wanted else None
    )
    parts = [part for part in parts if wanted.strip().casefold() in own_part(part).casefold()]
    start, pager = paged(request, len(parts), ROWS)
    rows = (_row(sheet, part) for part in parts[start : start + ROWS])
    listing = table((kind.title(), "Labels", "Dialogs", "Description"), rows)
    return [node("div", adding, finding, style="schema-parts"), listing, *pager]


def _row(sheet: Sheet, name: Name) -> Node:
    schema, usage = sheet.ontology.schema, sheet.usage
    text = schema.slots.get(name.as_slot, SlotSpec()).description if name.kind == "slot" else schema.notes.get(name, "")
    link = link_button(own_part(name), showing(name), style="link clipped")
    return row(link, f"{usage.labels[name]:,}", f"{usage.dialogs[name]:,}", text)
