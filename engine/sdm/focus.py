"""Which domain a turn is about: one CRF node whose values are the domains."""

import re
from collections.abc import Collection, Iterator, Mapping
from functools import lru_cache

from turnwise.engine.sdm.crf import Feature, Node, Weights, marginals
from turnwise.engine.sdm.cues import domain_cue
from turnwise.engine.sdm.ridge import Scores
from turnwise.engine.sdm.scene import Scene
from turnwise.engine.sdm.utterance import stem
from turnwise.engine.text.words import content

Focus = Mapping[str, float]


def focus_node(scene: Scene, state_cues: Scores, act_cues: Scores) -> Node:
    return [list(_features(domain, scene, state_cues, act_cues)) for domain in scene.domains]


def focus_of(scene: Scene, node: Node, weights: Weights) -> Focus:
    return dict(zip(scene.domains, marginals([node], weights)[0].tolist(), strict=True)) if node else {}


@lru_cache(maxsize=4_096)
def name_stems(name: str) -> tuple[str, ...]:
    """The words of a domain's or slot's name, such as "leaveAt" or "party_size"."""
    return tuple(stem(word) for word in content(re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", name)) if not word.isdigit())


def named(name: str, stems: Collection[str]) -> bool:
    wanted = name_stems(name)
    for word in wanted:
        if word not in stems and stem(word + "s") not in stems:
            return False
    return bool(wanted)


def _features(domain: str, scene: Scene, state_cues: Scores, act_cues: Scores) -> Iterator[Feature]:
    yield "state cue", state_cues.get(domain_cue(domain), 0.0)
    yield "act cue", act_cues.get(domain_cue(domain), 0.0)
    standing = "current" if domain == scene.last.domain else "left" if domain in scene.visited else "new"
    yield standing
    yield f"{standing} {domain}"
    for side, utterance in (("user", scene.user), ("answer", scene.answer), ("before", scene.last.system)):
        if named(domain, utterance.stems):
            yield from (f"named {side}", f"named {side} {standing}", f"named {side} {domain}")
        if own := sum(slot.domain == domain for slot in utterance.sorts):
            yield f"values {side}", own / len(utterance.sorts)
    for turn in scene.past:
        if names := [name for name in scene.domains if named(name, turn.user.stems)]:
            yield "named last", (domain in names) / len(names)
            break
