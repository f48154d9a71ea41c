"""Score a system's responses and states on MultiWOZ, by the rules of Nekvinda and Dušek's standard scorer (2021).

Inform: in every domain of the goal, what the system offered satisfies it. Success: Inform, and everything that the
user had to ask for was given. Combined = BLEU + (Inform + Success) / 2. Inform and Success only look for placeholders,
so a constant reply that lists them all scores well: BLEU and the placeholders per response are what give it away.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from turnwise.engine.evaluation.multiwoz_goals import Goal, Task, read_task
from turnwise.engine.evaluation.multiwoz_spelling import DOMAINS, PLACEHOLDER, Belief, belief, response_text
from turnwise.engine.evaluation.multiwoz_venues import SEARCHABLE, Venues
from turnwise.engine.evaluation.outputs import Output, padded
from turnwise.engine.evaluation.tallies import Tally, count_ngrams
from turnwise.storage.errors import BadInput
from turnwise.storage.formats.multiwoz import ANNOTATIONS
from turnwise.storage.formats.spellings import right_spellings
from turnwise.storage.records import Dialog, Slot, State, Turn
from turnwise.storage.schema import Ontology


def is_multiwoz(dialogs: Sequence[Dialog]) -> bool:
    """Whether any has the corpus's annotations, or a goal in its shape for one of its domains."""
    goals = [goal for dialog in dialogs if isinstance(goal := (dialog.meta or {}).get("goal"), Mapping)]
    entries = (goal.get(domain) for goal in goals for domain in DOMAINS)
    annotated = any(ANNOTATIONS in turn.extra for dialog in dialogs for turn in dialog.turns)
    return annotated or any(isinstance(entry, Mapping) and entry.keys() & {"info", "reqt"} for entry in entries)


class MultiwozScorer:
    reads_templates = True

    def __init__(self, dialogs: Sequence[Dialog], ontology: Ontology) -> None:
        self._dialogs, self._tasks = dialogs, [read_task(dialog) for dialog in dialogs]
        needed = {domain for task in self._tasks for domain in task.goals if domain in SEARCHABLE}
        if absent := sorted(domain for domain in needed if not ontology.tables.get(domain)):
            raise BadInput(f"no entity table for {', '.join(absent)}: give MultiWOZ's db folder with --tables first")
        self._venues = Venues(ontology)

    def tally(self, outputs: Sequence[Sequence[Output]]) -> list[Tally]:
        return [self._tally(*each) for each in zip(self._dialogs, self._tasks, outputs, strict=True)]

    def _tally(self, dialog: Dialog, task: Task, outputs: Sequence[Output]) -> Tally:
        responses = [response_text(output.response) for output in padded(outputs, dialog)]
        states = [_belief(output.state) for output in padded(outputs, dialog)]
        labels = [_label(turn, state) for turn, state in zip(dialog.turns, states, strict=True)]
        informed, succeeded = _judge(task, responses, states, self._venues)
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


def _judge(task: Task, responses: Sequence[str], states: Sequence[Belief], venues: Venues) -> tuple[bool, bool]:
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
