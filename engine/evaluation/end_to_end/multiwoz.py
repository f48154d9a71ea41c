"""Score a system's responses and states on MultiWOZ, by the rules of Nekvinda and Dušek's standard scorer (2021).

Inform: in every domain of the goal, what the system offered satisfies it. Success: Inform, and everything that the
user had to ask for was given. Combined = BLEU + (Inform + Success) / 2. Inform and Success only look for placeholders,
so a constant reply that lists them all scores well: BLEU and the placeholders per response are what give it away.

Every system spells slots, values and placeholders in its own way, so all are normalised first.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from rapidfuzz import fuzz

from turnwise.engine.evaluation.end_to_end.outputs import Output, padded
from turnwise.engine.evaluation.end_to_end.tallies import Tally, count_ngrams
from turnwise.storage.errors import BadInput, Remedy
from turnwise.storage.formats.corpora.multiwoz import ANNOTATIONS
from turnwise.storage.formats.spellings import right_spellings
from turnwise.storage.records import DONTCARE, Dialog, Slot, State, Turn
from turnwise.storage.schema import Entity, Ontology

# Normalised values by domain and normalised slot.
Belief = Mapping[str, Mapping[str, str]]

DOMAINS = ("attraction", "hospital", "hotel", "police", "restaurant", "taxi", "train")
TIME_SLOTS = ("leave", "arrive", "time")
# In capitals, so that no word of a normalised response can be mistaken for one.
PLACEHOLDER = re.compile(r"[A-Z]+")

_SLOTS = {"leaveat": "leave", "arriveby": "arrive", "price": "pricerange"}
_VALUES = {"": "", "none": "", "notmentioned": "", "donotcare": DONTCARE, "mutliplesports": "multiplesports"}
_PLACEHOLDERS = {
    spelling: name
    for name, spellings in {
        "ADDRESS": ("addr",),
        "CAR": ("taxitypes", "taxicolors"),
        "COUNT": ("choice", "stars", "people", "stay", "matchcount", "anumber"),
        "ID": ("trainid",),
        "OPEN": ("openhours",),
        "PHONE": ("taxiphone",),
        "PLACE": ("depart", "departure", "dest", "destination"),
        "POSTCODE": ("post",),
        "PRICE": ("pricerange", "ticket", "fee", "entrancefee", "pricesingle", "pricedouble", "pricefamily"),
        "REFERENCE": ("ref",),
        "TIME": ("leave", "leaveat", "arrive", "arriveby", "duration"),
    }.items()
    for spelling in spellings
}
_PLACEHOLDER_PREFIX = re.compile(rf"^(?:value|{'|'.join(DOMAINS)})[_ ]")
_CLOCK = re.compile(r"(\d{1,2})[:.]?(\d\d)?(am|pm)?")

REQUESTABLE = frozenset({"PHONE", "ADDRESS", "POSTCODE", "ID", "REFERENCE"})
# What a query may constrain. Other slots, such as a hotel's `day`, belong to the booking.
SEARCHABLE = {
    "attraction": ("name", "area", "type"),
    "hotel": ("name", "area", "type", "pricerange", "stars", "internet", "parking"),
    "restaurant": ("name", "area", "food", "pricerange"),
    "train": ("departure", "destination", "day", "leave", "arrive"),
}
FUZZY_SLOTS = ("name", "food", "departure", "destination")
FUZZY_RATIO = 90
UNKNOWN_CELL = "?"


@dataclass(frozen=True)
class Goal:
    """What the user was told to find in one domain, and the placeholders that would answer their questions."""

    wanted: Mapping[str, str]
    requested: frozenset[str]


@dataclass(frozen=True)
class Task:
    """What one dialog is scored against."""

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


class Venues:
    """MultiWOZ's entity tables, queried as the standard scorer does."""

    def __init__(self, ontology: Ontology) -> None:
        self._tables = {
            domain: [_row(entity, slots) for entity in ontology.tables.get(domain, ())]
            for domain, slots in SEARCHABLE.items()
        }

    def query(self, domain: str, wanted: Mapping[str, str]) -> frozenset[int]:
        """The numbers of the rows that satisfy a normalised state or goal."""
        table = self._tables[domain]
        rows = list(range(len(table)))
        for slot, value in wanted.items():
            if slot in SEARCHABLE[domain] and value != DONTCARE:
                cells = {table[row].get(slot, "") for row in rows}
                admitted = {cell for cell in cells if _admits(slot, cell, value)}
                rows = [row for row in rows if table[row].get(slot, "") in admitted]
        return frozenset(rows)


def _row(entity: Entity, slots: tuple[str, ...]) -> dict[str, str]:
    # A hotel's `price` column holds room rates, and must not be taken for its price range.
    cells = {slot_name(column): cell for column, cell in entity.items() if column != "price"}
    return {
        slot: cell if cell == UNKNOWN_CELL else slot_value(slot, cell) for slot, cell in cells.items() if slot in slots
    }


def _admits(slot: str, cell: str, value: str) -> bool:
    if cell == UNKNOWN_CELL:
        return True
    if slot == "arrive":
        return cell <= value
    if slot == "leave":
        return cell >= value
    if slot in FUZZY_SLOTS:
        return fuzz.partial_ratio(cell, value) >= FUZZY_RATIO
    return cell == value


def is_multiwoz(dialogs: Sequence[Dialog]) -> bool:
    """Whether any has the corpus's annotations, or a goal in its shape for one of its domains."""
    goals = [goal for dialog in dialogs if isinstance(goal := (dialog.meta or {}).get("goal"), Mapping)]
    entries = (goal.get(domain) for goal in goals for domain in DOMAINS)
    annotated = any(ANNOTATIONS in turn.extra for dialog in dialogs for turn in dialog.turns)
    return annotated or any(isinstance(entry, Mapping) and entry.keys() & {"info", "reqt"} for entry in entries)


class MultiwozScorer:
    """Inform, Success, BLEU and joint goal accuracy on MultiWOZ's dialogs."""

    reads_templates = True

    def __init__(self, dialogs: Sequence[Dialog], ontology: Ontology) -> None:
        self._dialogs, self._tasks = dialogs, [read_task(dialog) for dialog in dialogs]
        needed = {domain for task in self._tasks for domain in task.goals if domain in SEARCHABLE}
        if absent := sorted(domain for domain in needed if not ontology.tables.get(domain)):
            raise BadInput(
                f"no entity table for {', '.join(absent)}; MultiWOZ has them in its db folder. {Remedy.ADD_TABLES}"
            )
        self._venues = Venues(ontology)

    def tally(self, outputs: Sequence[Sequence[Output]]) -> list[Tally]:
        return [self._tally(*each) for each in zip(self._dialogs, self._tasks, outputs, strict=True)]

    def _tally(self, dialog: Dialog, task: Task, outputs: Sequence[Output]) -> Tally:
        responses = [response_text(output.response) for output in padded(outputs, dialog)]
        states = [_belief(output.state) for output in padded(outputs, dialog)]
        labels = [_label(turn, state) for turn, state in zip(dialog.turns, states, strict=True)]
        informed, succeeded = _inform_and_success(task, responses, states, self._venues)
        return {
            "goals": 1,
            "informed": int(informed),
            "succeeded": int(succeeded),
            "states": len(labels),
            "right_states": sum(state == label for state, label in zip(states, labels, strict=True)),
            "responses": len(responses),
            "placeholders": _count_placeholders(responses),
            "reference_placeholders": _count_placeholders(task.references),
            "missing_turns": len(responses) - len(outputs),
            **count_ngrams(responses, task.references),
        }


def active_domains(states: Sequence[Belief]) -> Iterator[str]:
    """Each turn's domain, taken to be the one whose state last changed. Empty until one has."""
    current = ""
    previous: Belief = {}
    changed_before: list[str] = []
    for state in states:
        changed = [domain for domain, slots in state.items() if slots.items() - previous.get(domain, {}).items()]
        if changed and current not in changed:
            current = max(changed, key=lambda domain: len(state[domain]))
        elif not changed and len(changed_before) > 1:
            current = next((domain for domain in changed_before if domain != current and domain in state), current)
        yield current
        previous, changed_before = state, changed


def _inform_and_success(
    task: Task, responses: Sequence[str], states: Sequence[Belief], venues: Venues
) -> tuple[bool, bool]:
    """Whether the dialog counts for Inform, and for Success."""
    offered: dict[str, frozenset[int]] = defaultdict(frozenset)
    given: dict[str, set[str]] = defaultdict(set)
    for response, state, domain, booked in zip(responses, states, active_domains(states), task.booked, strict=True):
        placeholders = set(PLACEHOLDER.findall(response))
        if domain in SEARCHABLE and placeholders & {"NAME", "ID"}:
            found = venues.query(domain, state[domain]) if domain in state else frozenset()
            if not offered[domain] or not offered[domain] <= found:
                offered[domain] = found
        given[domain] |= placeholders if domain in booked else placeholders - {"REFERENCE"}

    informed = all(_matched(domain, goal, offered[domain], venues) for domain, goal in task.goals.items())
    return informed, informed and all(goal.requested <= given[domain] for domain, goal in task.goals.items())


def _matched(domain: str, goal: Goal, offered: frozenset[int], venues: Venues) -> bool:
    if domain not in SEARCHABLE or "name" in goal.wanted:
        return True
    if not offered:
        return domain == "train" and "ID" not in goal.requested
    return offered <= venues.query(domain, goal.wanted)


def _label(turn: Turn, believed: Belief) -> Belief:
    """Of a value's right spellings, the one that the system used, if it used any."""

    def is_believed(slot: Slot, value: str) -> bool:
        return all(own.items() <= believed.get(domain, {}).items() for domain, own in _belief({slot: value}).items())

    right = right_spellings(turn.state or {}, turn.extra).items()
    return _belief({slot: next((v for v in values if is_believed(slot, v)), values[0]) for slot, values in right})


def _belief(state: State) -> Belief:
    return belief((*slot, value) for slot, value in state.items())


def _count_placeholders(responses: Sequence[str]) -> int:
    return sum(len(PLACEHOLDER.findall(response)) for response in responses)


def slot_name(slot: str) -> str:
    name = _letters(slot).removeprefix("book")
    return _SLOTS.get(name, name)


@lru_cache(maxsize=65536)
def slot_value(slot: str, value: str) -> str:
    """The value without case, spaces, punctuation or a leading article; a time as HH:MM. Empty if it is no value."""
    text = value.strip().lower()
    if slot in TIME_SLOTS and (clock := _CLOCK.fullmatch(text.replace(" ", ""))):
        hour = int(clock[1]) % 12 + 12 * (clock[3] == "pm") if clock[3] else int(clock[1])
        return f"{hour:02}:{clock[2] or '00'}"
    text = re.sub(r"\W", "", text.removeprefix("the ").replace("&", "and"))
    return _VALUES.get(text, text)


def belief(entries: Iterable[tuple[str, str, str]]) -> Belief:
    """Normalise (domain, slot, value) entries."""
    domains: dict[str, dict[str, str]] = {}
    for domain, slot, value in entries:
        name = slot_name(slot)
        if normalised := slot_value(name, value):
            domains.setdefault(domain.lower(), {})[name] = normalised
    return domains


def placeholder(spelling: str) -> str:
    """`value_postcode`, `hotel_postcode` and a span's `Post` are all POSTCODE."""
    name = _letters(_PLACEHOLDER_PREFIX.sub("", spelling.lower()))
    return _PLACEHOLDERS.get(name, name.upper())


def response_text(text: str) -> str:
    """Lower case, with placeholders in one spelling and the corpus's split contractions joined again."""
    text = re.sub(r" -(?:e?s|ly|er)\b", "", text.lower())
    text = re.sub(r" (n't|'(?:s|d|m|ll|re|ve))\b", r"\1", text)
    text = re.sub(r"\[([\w ]+)\](?:e?s\b)?", lambda match: f" {placeholder(match[1])} ", text)
    return " ".join(text.split())


def _letters(name: str) -> str:
    return re.sub(r"[^a-z]", "", name.lower())
