"""A request to the support desk: the customer says what is wrong, gives some details, and gets an answer."""

from collections.abc import Mapping

from turnwise.assets.demo import wording
from turnwise.assets.demo.domain import Request
from turnwise.assets.demo.script import Script

# The agent's act for each outcome, and how often a request that can end so does.
ENDINGS = {"solved": ("resolve", 6), "escalated": ("escalate", 3), "refused": ("refuse", 2)}


def handle(script: Script, request: Request, details: Mapping[str, str]) -> str:
    """Play the request to its end, and return its outcome."""
    opening = wording.pick(script.rng, request.opening)
    for slot in wording.FIELD.findall(opening):
        script.user_sets(slot, details[slot])
    script.user_adds(wording.fill(opening, details), request.name)
    for slot in request.needs:
        if "wish" in script.domain.slots[slot].phrases and script.chance(0.2):
            script.user_states(slot, details[slot], "wish")

    if request.is_trouble:
        script.system_says("regret", "apologize")
    for slot in request.needs:
        if slot not in script.wanted:
            script.system_says("okay")
            script.system_asks(slot)
            if script.chance(0.05):
                return give_up(script)
            script.user_states(slot, details[slot], "answer")

    [outcome] = script.rng.choices(list(request.endings), [ENDINGS[outcome][1] for outcome in request.endings])
    script.system_fills(wording.pick(script.rng, request.endings[outcome]), ENDINGS[outcome][0], details)
    if outcome == "refused":
        script.user_says("protest")
        script.system_says("apology", "apologize")
    else:
        script.user_says("bye")
        script.system_closes("bye")
    return outcome


def give_up(script: Script) -> str:
    script.user_says("patience")
    script.system_says("wait", "apologize")
    return "abandoned"
