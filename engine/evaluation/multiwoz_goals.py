"""What MultiWOZ records beside its labels, and the scorer needs: goals, bookings and the spans of values."""

from collections.abc import Mapping
from dataclasses import dataclass

from turnwise.engine.evaluation.multiwoz_spelling import DOMAINS, belief, placeholder, response_text
from turnwise.storage.errors import BadInput
from turnwise.storage.formats.multiwoz import ANNOTATIONS
from turnwise.storage.records import Dialog, Turn

REQUESTABLE = frozenset({"PHONE", "ADDRESS", "POSTCODE", "ID", "REFERENCE"})


@dataclass(frozen=True)
class Goal:
    """What the user was told to find in one domain, and the placeholders that would answer their questions."""

    wanted: Mapping[str, str]
    requested: frozenset[str]


@dataclass(frozen=True)
class Task:
    goals: Mapping[str, Goal]
    # For each turn: the domains booked so far, and the human's answer with placeholders for its values.
    booked: tuple[frozenset[str], ...]
    references: tuple[str, ...]


def read_task(dialog: Dialog) -> Task:
    goals = (dialog.meta or {}).get("goal")
    if not goals or not dialog.labeled:
        raise BadInput(
            f"dialog {dialog.id} has no goal or no labels: Inform and Success need labeled dialogs from a MultiWOZ file"
        )
    try:
        return Task(
            goals={domain: _goal(domain, goals[domain]) for domain in DOMAINS if goals.get(domain)},
            booked=tuple(frozenset(turn.extra.get(ANNOTATIONS, {}).get("booked", ())) for turn in dialog.turns),
            references=tuple(_reference(turn) for turn in dialog.turns),
        )
    except (AttributeError, TypeError, ValueError) as error:
        raise BadInput(f"dialog {dialog.id}: its goal or span_info is not in MultiWOZ's shape") from error


def _goal(domain: str, entry: Mapping) -> Goal:
    wanted = belief((domain, slot, str(value)) for slot, value in entry.get("info", {}).items())
    requested = {placeholder(slot) for slot in entry.get("reqt", ())} | ({"REFERENCE"} if "book" in entry else set())
    return Goal(wanted.get(domain, {}), REQUESTABLE & requested)


def _reference(turn: Turn) -> str:
    words = turn.system.split()
    annotated = turn.extra.get(ANNOTATIONS, {}).get("system_spans", ())
    spans = sorted((int(first), int(last), slot) for _, slot, _, first, last in annotated)
    delexicalised: list[str] = []
    done = 0
    for first, last, slot in spans:
        if done <= first <= last < len(words):
            delexicalised += [*words[done:first], f"[{slot}]"]
            done = last + 1
    return response_text(" ".join(delexicalised + words[done:]))
