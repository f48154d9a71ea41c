"""The first half of a task: the user describes what they want until the system has something to offer."""

from collections.abc import Callable, Mapping

from turnwise.assets.demo import wording
from turnwise.assets.demo.script import Script
from turnwise.storage.records import DONTCARE, Act
from turnwise.storage.schema import Entity


def find_entity(script: Script) -> Entity:
    """Play the search. It ends in the middle of the system's answer, just after the entity is presented."""
    target, intent = script.rng.choice(script.domain.entities), f"find_{script.domain.name}"
    if script.domain.has_names and script.chance(0.14):
        script.user_states("name", target["name"], "wish", intent)
        script.system_says("describe", "inform", target)
        return target

    unsaid = _wishes(script, target)
    opening = {slot: unsaid.pop(slot) for slot in list(unsaid) if script.chance(0.55)}
    script.user_says("want", intent, what=_noun_phrase(script, opening, script.words_setting))
    entity = _narrow_down(script, unsaid)
    if script.chance(0.2) and (change := _workable_change(script)):
        script.user_says("rethink")
        _revise(script, *change)
        if entity in script.domain.matches(script.wanted):
            script.system_says("unchanged", "offer", entity)
        else:
            entity = _narrow_down(script, unsaid)
    others = [other for other in script.domain.matches(script.wanted) if other != entity]
    if others and script.chance(0.15):
        script.user_says("another")
        entity = _offer(script, others)
    return entity


def _wishes(script: Script, target: Entity) -> dict[str, str]:
    """What the user has in mind: mostly true of the target, so that only some searches find nothing."""
    domain = script.domain
    wishes = {slot: target.get(slot) or script.likely_value(slot) for slot in domain.required}
    optional = [slot for slot in domain.search if slot not in domain.required]
    for slot in script.rng.sample(optional, 1 if domain.required else script.rng.randint(2, 3)):
        spec = domain.slots[slot]
        if spec.kind == "time":
            admitting = [time for time in spec.values if spec.admits(target[slot], time)]
            nearest, extreme = (-1, spec.values[-3:]) if spec.match == "at_least" else (0, spec.values[:2])
            wishes[slot] = script.rng.choice(extreme) if script.chance(0.15) else admitting[nearest]
        elif target[slot] != "no" or script.chance(0.3):
            wishes[slot] = script.rng.choice(spec.values) if script.chance(0.15) else target[slot]
    return wishes


def _noun_phrase(script: Script, values: Mapping[str, str], words: Callable[[str, str, str], str]) -> str:
    parts: dict[str, list[str]] = {"before": [], "noun": [], "after": []}
    for slot in script.domain.search:
        if slot in values:
            form = next(form for form in parts if form in script.domain.slots[slot].phrases)
            parts[form].append(words(slot, values[slot], form))
    noun = parts["noun"] or [wording.pick(script.rng, script.domain.noun)]
    return " ".join(["a", *parts["before"], *noun, *parts["after"]])


def _narrow_down(script: Script, unsaid: dict[str, str]) -> Entity:
    questions_left = script.rng.randint(1, 2)
    while True:
        matches = script.domain.matches(script.wanted)
        missing = [slot for slot in script.domain.required if slot not in script.wanted]
        askable = _askable(script)
        if not matches:
            _fail_and_relax(script)
        elif missing:
            script.system_says("okay")
            _ask(script, missing[0], unsaid)
        elif len(matches) > 2 and askable and questions_left:
            questions_left -= 1
            if script.chance(0.6):
                script.system_says("count", "inform", {"count": str(len(matches))})
            _ask(script, script.rng.choice(askable), unsaid)
        else:
            entity = _offer(script, matches)
            unmet = [
                slot for slot, value in unsaid.items() if not script.domain.slots[slot].admits(entity[slot], value)
            ]
            if not unmet:
                return entity
            script.user_says("forgot")
            script.user_states(unmet[0], unsaid.pop(unmet[0]), "wish")


def _askable(script: Script) -> list[str]:
    slots = script.domain.slots
    timed = any(slots[slot].kind == "time" for slot in script.wanted)
    unset = [slot for slot in script.domain.search if slot not in script.wanted]
    return [slot for slot in unset if "question" in slots[slot].phrases and not (timed and slots[slot].kind == "time")]


def _ask(script: Script, slot: str, unsaid: dict[str, str]) -> None:
    script.system_asks(slot)
    # Asked when to leave, some answer with when to arrive.
    if script.domain.slots[slot].kind == "time":
        slot = next((other for other in unsaid if script.domain.slots[other].kind == "time"), slot)
    if slot in unsaid:
        script.user_states(slot, unsaid.pop(slot), "answer")
    elif script.domain.slots[slot].kind != "time" and script.chance(0.5):
        script.user_states(slot, script.rng.choice(script.domain.matches(script.wanted))[slot], "answer")
    else:
        script.user_sets(slot, DONTCARE)
        script.user_says("dontcare")
    if unsaid and script.chance(0.4):
        extra = script.rng.choice(list(unsaid))
        script.user_adds(script.rng.choice(["", "And", "Also,"]))
        script.user_states(extra, unsaid.pop(extra), "wish")


def _offer(script: Script, matches: list[Entity]) -> Entity:
    # A timetable is in order of time: the best sailing is the first after a time, or the last before one.
    closest = {"at_least": matches[0], "at_most": matches[-1]}
    bounds = [script.domain.slots[slot].match for slot, value in script.wanted.items() if value != DONTCARE]
    entity = next((closest[bound] for bound in bounds if bound in closest), script.rng.choice(matches))
    script.system_says("offer", "offer", entity)
    return entity


def _fail_and_relax(script: Script) -> None:
    limits = {slot: value for slot, value in script.wanted.items() if value != DONTCARE}
    what = _noun_phrase(script, limits, lambda slot, value, form: script.phrase(slot, form, value))
    apology = wording.fill(wording.pick(script.rng, script.domain.system["sorry"]), {"what": what})
    script.system_adds(apology, [Act(script.domain.name, "nomatch", slot, value) for slot, value in limits.items()])
    script.system_says("suggest_change")
    script.user_says("relax")
    dispensable = [slot for slot in limits if slot not in script.domain.required]
    _revise(script, *(_workable_change(script) or (script.rng.choice(dispensable), DONTCARE)))


def _workable_change(script: Script) -> tuple[str, str] | None:
    """A new value for one slot, after which something matches."""
    changes = []
    for slot, old in script.wanted.items():
        spec = script.domain.slots[slot]
        if old == DONTCARE:
            continue
        values = [value for value in spec.values if value != old] if "instead" in spec.phrases else []
        values = [value for value in values if script.domain.matches(script.wanted | {slot: value})]
        if spec.kind == "time":
            values = sorted(values, key=lambda time: abs(int(time[:2]) - int(old[:2])))[:4]
        if values:
            changes += [(slot, script.rng.choice(values))] * 3
        if "any" in spec.phrases and script.domain.matches(script.wanted | {slot: DONTCARE}):
            changes.append((slot, DONTCARE))
    return script.rng.choice(changes) if changes else None


def _revise(script: Script, slot: str, value: str) -> None:
    script.user_states(slot, value, "any" if value == DONTCARE else "instead", "change_mind")
