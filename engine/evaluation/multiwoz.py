"""Score a system's responses and states on MultiWOZ, by the rules of Nekvinda and Dušek's standard scorer (2021).

Inform: in every domain of the goal, what the system offered satisfies it. Success: Inform, and everything that the
user had to ask for was given. Combined = BLEU + (Inform + Success) / 2. Inform and Success only look for placeholders,
so a constant reply that lists them all scores well: BLEU and the placeholders per response are what give it away.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import fmean

from sacrebleu.metrics import BLEU

from turnwise.engine.evaluation.multiwoz_goals import Goal, Task, read_task
from turnwise.engine.evaluation.multiwoz_outputs import Output, read_outputs
from turnwise.engine.evaluation.multiwoz_spelling import PLACEHOLDER, Belief, belief
from turnwise.engine.evaluation.multiwoz_venues import SEARCHABLE, Venues
from turnwise.storage.errors import BadInput
from turnwise.storage.records import Dialog
from turnwise.storage.schema import Ontology

SILENCE = Output(response="", state={})


def score_outputs(dialogs: Sequence[Dialog], ontology: Ontology, outputs_path: Path) -> Mapping[str, float]:
    """Inform, Success, BLEU and Combined from 0 to 100, and joint goal accuracy as a fraction."""
    if not dialogs:
        raise BadInput("there are no dialogs to score the outputs against")
    tasks = [read_task(dialog) for dialog in dialogs]
    needed = {domain for task in tasks for domain in task.goals if domain in SEARCHABLE}
    if absent := sorted(domain for domain in needed if not ontology.tables.get(domain)):
        raise BadInput(f"no entity table for {', '.join(absent)}: import MultiWOZ's db folder with --tables first")
    outputs = read_outputs(outputs_path, dialogs)

    venues = Venues(ontology)
    verdicts = [_judge(task, turns, venues) for task, turns in zip(tasks, outputs, strict=True)]
    inform = 100 * fmean(informed for informed, _ in verdicts)
    success = 100 * fmean(succeeded for _, succeeded in verdicts)

    padded = [
        output
        for dialog, turns in zip(dialogs, outputs, strict=True)
        for output in turns + [SILENCE] * (len(dialog.turns) - len(turns))
    ]
    responses = [output.response for output in padded]
    references = [reference for task in tasks for reference in task.references]
    # `force` silences a warning about text that is already split into words, as this corpus's is.
    bleu = BLEU(force=True).corpus_score(responses, [references]).score
    labels = (
        belief((*slot, value) for slot, value in (turn.state or {}).items())
        for dialog in dialogs
        for turn in dialog.turns
    )
    return {
        "inform": inform,
        "success": success,
        "bleu": bleu,
        "combined": bleu + (inform + success) / 2,
        "joint_goal_accuracy": fmean(output.state == label for output, label in zip(padded, labels, strict=True)),
        "placeholders_per_response": _mean_placeholders(responses),
        "reference_placeholders_per_response": _mean_placeholders(references),
        "missing_turns": len(padded) - sum(map(len, outputs)),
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


def _judge(task: Task, outputs: Sequence[Output], venues: Venues) -> tuple[bool, bool]:
    """Whether the dialog counts for Inform, and for Success."""
    offered: dict[str, frozenset[int]] = defaultdict(frozenset)
    given: dict[str, set[str]] = defaultdict(set)
    domains = active_domains([output.state for output in outputs])
    for output, domain, booked in zip(outputs, domains, task.booked, strict=False):
        placeholders = set(PLACEHOLDER.findall(output.response))
        if domain in SEARCHABLE and placeholders & {"NAME", "ID"}:
            found = venues.query(domain, output.state[domain]) if domain in output.state else frozenset()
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


def _mean_placeholders(responses: Sequence[str]) -> float:
    return fmean(len(PLACEHOLDER.findall(response)) for response in responses)
