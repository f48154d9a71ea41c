"""The first dialogs, entities or slots of an upload, as its preview shows them."""

from collections.abc import Sequence

from turnwise.storage.plurals import count
from turnwise.storage.previewing import Preview
from turnwise.storage.records import Dialog
from turnwise.storage.schema import Entity, Schema
from turnwise.studio.page.panel import Node, node, note, row, table

TURNS_SHOWN = 4
CHARACTERS_SHOWN = 240


def samples(seen: Preview) -> list[Node]:
    if seen.schema:
        return [_schema(seen.schema)]
    if seen.first:
        return [node("div", *map(_dialog, seen.first), style="samples")]
    return [_table(domain, *held) for domain, held in seen.tables.items()]


def _clipped(text: str) -> str:
    return text if len(text) <= CHARACTERS_SHOWN else f"{text[:CHARACTERS_SHOWN]}…"


def _dialog(dialog: Dialog) -> Node:
    def says(side: str, text: str) -> Node:
        bubble = node("div", _clipped(text), style="bubble", dir="auto")
        return node("div", node("span", side, style="side"), bubble, style=f"says {side}")

    pairs = (pair for turn in dialog.turns[:TURNS_SHOWN] for pair in (("user", turn.user), ("agent", turn.system)))
    more = len(dialog.turns) - TURNS_SHOWN
    return node(
        "article",
        node("h3", _clipped(dialog.id), dir="auto"),
        *(says(side, text) for side, text in pairs if text),
        note(f"and {count(more, 'more turn')}") if more > 0 else None,
        style="sample",
    )


def _table(domain: str, size: int, entities: Sequence[Entity]) -> Node:
    columns = list(dict.fromkeys(column for entity in entities for column in entity))[:8]
    rows = (row(*(entity.get(column, "")[:40] for column in columns)) for entity in entities)
    title = node("h3", f"{domain}: {count(size, 'entity', 'entities')}", dir="auto")
    return node("article", title, table(columns, rows), style="sample")


def _schema(schema: Schema) -> Node:
    domains: dict[str, list[str]] = {}
    for slot in schema.slots:
        domains.setdefault(slot.domain, []).append(slot.name)
    rows = (row(domain, _clipped(", ".join(slots))) for domain, slots in list(domains.items())[:50])
    title = node("h3", f"{count(len(domains), 'domain')} with {count(len(schema.slots), 'slot')}")
    return node("article", title, table(("Domain", "Slots"), rows), style="sample")
