"""What a turn's wording suggests as a whole: the inputs and targets of the two ridge regressions.

Targets are shared where they can be. A slot's change is also a target under its bare name, for every domain.
"""

from functools import lru_cache

from turnwise.engine.classifiers.terms import Views
from turnwise.engine.sdm.context import PreviousTurn, TurnContext
from turnwise.storage.records import DONTCARE, ActKey, Slot, fold

MIN_VALUE_DIALOGS = 3


def state_views(context: TurnContext) -> Views:
    return (
        (1.0, [*context.user.terms, *(f"={word}" for word in context.user.words)]),
        (0.5, [f"answer {term}" for term in context.answer.terms]),
        (0.4, [f"before {term}" for term in context.last.system.windows[-1].terms]),
        (0.7, _situation(context)),
        (0.8, context.user.forms),
        (0.7, _progress(context)),
    )


def _progress(context: TurnContext) -> list[str]:
    filled = [f"{slot.domain} {slot.name}" for slot in context.filled]
    return [f"last {filled[0] if filled else ''}", *(f"has {slot}" for slot in filled)]


def act_views(context: TurnContext) -> Views:
    return (
        (1.3, context.answer.terms),
        (0.45, [f"user {term}" for term in context.user.terms]),
        (0.5, _situation(context)),
    )


def _situation(context: TurnContext) -> list[str]:
    acts = (f"after {act.act} {act.slot}" for act in context.last.acts)
    return ["always:", f"in {context.last.domain}", f"turn {min(len(context.past), 3)}", *acts]


def state_targets(context: TurnContext, outcome: PreviousTurn) -> set[str]:
    targets = {domain_cue(outcome.domain)}
    for slot, value in outcome.changes.items():
        targets |= {slot_cue(slot), name_cue(slot), change_cue(slot.domain)}
        if fold(value) in ("", DONTCARE):
            targets |= {value_cue(slot, value), special_cue(value)}
        elif context.lexicon.counts.get(slot, {}).get(value, 0) >= MIN_VALUE_DIALOGS:
            targets.add(value_cue(slot, value))
    return targets


def act_targets(context: TurnContext, outcome: PreviousTurn) -> set[str]:
    return {
        domain_cue(outcome.domain),
        *(cue for act in outcome.acts for _, cue in act_cues(act, act.domain in context.domains)),
    }


def domain_cue(domain: str) -> str:
    return f"domain\t{domain}"


def change_cue(domain: str) -> str:
    return f"change\t{domain}"


def slot_cue(slot: Slot) -> str:
    return f"slot\t{slot.domain}\t{slot.name}"


def name_cue(slot: Slot) -> str:
    return f"name\t{slot.name}"


def value_cue(slot: Slot, value: str) -> str:
    return f"value\t{slot.name}\t{fold(value)}"


def special_cue(value: str) -> str:
    return f"special\t{fold(value)}"


@lru_cache(maxsize=8_192)
def act_cues(act: ActKey, has_slots: bool) -> tuple[tuple[str, str], ...]:
    """An act whole and in parts, each with the part's name. The domains that have slots share their parts."""
    home = "*" if has_slots else act.domain
    return (
        ("shared", f"shared\t{home}\t{act.act}\t{act.slot}"),
        ("whole", f"whole\t{act.domain}\t{act.act}\t{act.slot}"),
        ("verb", f"verb\t{home}\t{act.act}"),
        ("object", f"object\t{act.slot}"),
        ("phrase", f"phrase\t{act.act}\t{act.slot}"),
        ("home", f"home\t{act.domain}"),
    )
