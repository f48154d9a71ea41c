"""The second half of a task: the user asks about what was offered, takes it, and perhaps books it."""

from turnwise.assets.demo.customers import booking_reference
from turnwise.assets.demo.script import Script
from turnwise.storage.schema import Entity


def settle(script: Script, entity: Entity) -> None:
    """Play the rest of the task. It ends in the middle of the system's answer."""
    facts = [slot for slot in script.domain.facts if slot not in script.wanted]
    script.rng.shuffle(facts)
    if script.chance(0.3):
        _enquire(script, entity, [facts.pop()])

    books = script.chance(0.7)
    if script.chance(0.45):
        script.system_says("offer_booking", "offerbook")
        if books:
            _take(script, entity)
            _book(script, entity, invited=True)
        else:
            script.user_says("no_booking")
    else:
        _accept(script, entity)
        if books:
            _book(script, entity, invited=False)
    if not books or script.chance(0.25):
        _enquire(script, entity, facts[: script.rng.randint(1, 2)])


def _take(script: Script, entity: Entity) -> None:
    if script.domain.has_names:
        script.user_sets("name", entity["name"])


def _accept(script: Script, entity: Entity) -> None:
    if "name" in script.wanted:
        return
    _take(script, entity)
    if script.domain.has_names and script.chance(0.25):
        script.user_says("accept_by_name", name=entity["name"])
    else:
        script.user_says("accept")


def _enquire(script: Script, entity: Entity, slots: list[str]) -> None:
    if all("label" in script.domain.slots[slot].phrases for slot in slots) and script.chance(0.55):
        script.user_says("ask", what=" and ".join(script.phrase(slot, "label") for slot in slots))
    else:
        for slot in slots:
            script.user_adds(script.phrase(slot, "query"), "ask_details")
    for slot in slots:
        script.system_tells(slot, entity[slot])


def _book(script: Script, entity: Entity, *, invited: bool) -> None:
    details = {slot: script.likely_value(slot) for slot in script.domain.booking}
    given = [slot for slot in details if script.chance(0.6)]
    words = " ".join(script.words_setting(slot, details.pop(slot), "after") for slot in given)
    if not invited:
        script.user_says("book", what=words or "now")
    elif words:
        script.user_says("yes")
        script.user_adds(f"{words}.")
    else:
        script.user_says("yes_only")

    while details:
        asked = list(details)[: script.rng.randint(1, 2)]
        script.system_says("okay")
        for slot in asked:
            script.system_asks(slot)
        for slot in asked:
            script.user_states(slot, details.pop(slot), "answer")

    if "full" in script.domain.system and script.chance(0.18):
        full_day = script.wanted["day"]
        script.system_says("full", "full", {"day": full_day})
        script.user_says("relax")
        free_days = [day for day in script.domain.slots["day"].values if day != full_day]
        script.user_states("day", script.rng.choice(free_days), "instead", "change_mind")

    script.system_says("booked", "book", {**script.wanted, **entity})
    script.system_says("reference", "book", {"reference": booking_reference(script.rng)})
