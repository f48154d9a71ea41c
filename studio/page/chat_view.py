"""What the Chat tab shows of a transcript: its words, and the workings behind each reply."""

from turnwise.engine.jobs.chatting import Answer, SlotReading
from turnwise.engine.text.templates import PLACEHOLDER
from turnwise.engine.vls.exchange import Exchange
from turnwise.storage.plurals import count
from turnwise.studio.page.panel import Node, bar, node, note, notice, row, table
from turnwise.studio.page.talk import Transcript
from turnwise.studio.page.wire import Json
from turnwise.studio.page.wording import percent

ENTITIES_SHOWN = 3
CELL_CHARACTERS = 40


def view(transcript: Transcript, turns_shown: int) -> Json:
    """It leaves out the turns that the browser has, so a long chat streams as cheaply as a short one."""
    return {
        "revision": transcript.revision,
        "answered": [_turn(answer) for answer in transcript.answered[turns_shown:]],
        "draft": transcript.draft and _turn(transcript.draft),
        "waiting": list(transcript.waiting),
        "problem": transcript.problem,
        "unanswered": list(transcript.unanswered),
    }


def _turn(answer: Answer) -> Json:
    exchange = answer.exchange
    acts = [
        node("span", f"{act.domain} ", node("b", act.act), act.slot and f" {act.slot}", style="chip act")
        for act in exchange.acts
    ]
    return {
        "user": exchange.user,
        "reply": exchange.reply,
        "model": answer.model,
        "workings": {
            "belief": _belief(answer),
            "database": _database(exchange),
            "acts": [node("div", *acts, style="chips") if acts else note("None.")],
        },
    }


def _belief(answer: Answer) -> list[Node]:
    rows = [
        row(
            " ".join(reading.slot),
            _believed(reading),
            _odds(reading) if answer.opinion else "–" if answer.trouble else "…",
            style="differs" if reading.differs else "",
        )
        for reading in sorted(answer.readings(), key=lambda reading: not reading.differs)
    ]
    trouble = [notice(f"SDM has no opinion. {answer.trouble}", "warning")] if answer.trouble else []
    return [table(("Slot", "Bot", "SDM"), rows) if rows else note("Empty."), *trouble]


def _believed(reading: SlotReading) -> Node:
    value = node("b", reading.believed) if reading.believed else _unset()
    return node("div", value, node("em", "differs") if reading.differs else None, style="believed")


def _odds(reading: SlotReading) -> Node:
    lines = [
        node("div", node("span", value) if value else _unset(), bar(odds), node("span", percent(odds)), style="odds")
        for value, odds in reading.odds
    ]
    if not reading.tracked:
        lines.insert(0, node("div", _unset(), style="odds"))
    return node("div", *lines)


def _unset() -> Node:
    return node("span", "not set", style="unset")


def _database(exchange: Exchange) -> list[Node]:
    left = dict.fromkeys(found[0] for found in PLACEHOLDER.finditer(exchange.template) if found[0] in exchange.reply)
    unfilled = [notice(f"No value was found for {', '.join(left)}.", "warning")] if left else []
    if exchange.matches is None:
        return [note("No table was looked up."), *unfilled]
    if not exchange.entities:
        return [note(f"No row of the {exchange.domain} table fits the belief."), *unfilled]
    shown = exchange.entities[:ENTITIES_SHOWN]
    columns = list(dict.fromkeys(column for entity in shown for column in entity))
    rows = (row(*(_cell(entity.get(column, "")) for column in columns)) for entity in shown)
    more = f" The first {len(shown)}:" if exchange.matches > len(shown) else ""
    return [
        note(f"{count(exchange.matches, 'row')} of the {exchange.domain} table.{more}"),
        *unfilled,
        node("div", table(columns, rows), style="entities", tabindex="0", role="group", aria_label="Matching rows"),
    ]


def _cell(text: str) -> str:
    return text if len(text) <= CELL_CHARACTERS else f"{text[:CELL_CHARACTERS]}…"
