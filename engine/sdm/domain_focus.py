"""Which domain a turn is about: one CRF node whose values are the domains."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from turnwise.engine.crf.model import Feature, Node, Weights, marginals
from turnwise.engine.sdm.context import TurnContext
from turnwise.engine.sdm.cues import domain_cue
from turnwise.engine.sdm.mentions.utterance import stem
from turnwise.engine.sdm.naming import named
from turnwise.engine.sdm.ridge import Scores
from turnwise.engine.text.signals import compared_with
from turnwise.storage.records import Slot

Focus = Mapping[str, float]
# A message's name in the features, its stems, and the slots whose values it has.
Side = tuple[str, Collection[str], Sequence[Slot]]


def focus_node(scene: TurnContext, state_cues: Scores, act_cues: Scores) -> Node:
    sides = []
    for side, message in zip(("user", "answer"), scene.messages, strict=True):
        window = message.window(scene.window)
        # A window that names no domain is about those that the rest of its message names.
        silent = len(message.windows) > 1 and not any(named(domain, window.stems) for domain in scene.domains)
        sides.append((side, message.stems if silent else window.stems, window.sorts))
    sides.append(("before", scene.last.system.stems, scene.last.system.windows[-1].sorts))
    return [list(_features(domain, scene, sides, state_cues, act_cues)) for domain in scene.domains]


def focus_of(scene: TurnContext, node: Node, weights: Weights) -> Focus:
    return dict(zip(scene.domains, marginals([node], weights)[0].tolist(), strict=True)) if node else {}


def _features(
    domain: str, scene: TurnContext, sides: Sequence[Side], state_cues: Scores, act_cues: Scores
) -> Iterator[Feature]:
    yield "state cue", state_cues.get(domain_cue(domain), 0.0)
    yield "act cue", act_cues.get(domain_cue(domain), 0.0)
    standing = "current" if domain == scene.last.domain else "left" if domain in scene.visited else "new"
    yield standing
    yield f"{standing} {domain}"
    for side, stems, sorts in sides:
        if named(domain, stems):
            yield from (f"named {side}", f"named {side} {standing}", f"named {side} {domain}")
        if own := sum(slot.domain == domain for slot in sorts):
            yield f"values {side}", own / len(sorts)
    # In "the same day as the hotel", the hotel is not the topic.
    compared = (compared_with(scene.user.words, each) for each in scene.user.signals if each.kind == "same")
    if any(named(domain, set(map(stem, after))) for after in compared):
        yield "compared"
    for turn in scene.past:
        if names := [name for name in scene.domains if named(name, turn.user.stems)]:
            yield "named last", (domain in names) / len(names)
            break
