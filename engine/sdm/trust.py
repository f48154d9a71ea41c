"""Learning how far to trust q_φ, from turns that neither it nor the first stage has seen."""

from collections.abc import Iterable, Sequence

from turnwise.engine.sdm import fusion, prior
from turnwise.engine.sdm.crf import Examples, Node, Weights, scores, train
from turnwise.engine.sdm.fusion import Opinion
from turnwise.engine.sdm.hypotheses import EMPTY, identity
from turnwise.engine.sdm.inference import Verdict, decide, fuse
from turnwise.engine.sdm.lessons import Lesson
from turnwise.storage.records import changes_between

FUSION_L2 = 20.0
TURN_L2 = 60.0

Judged = tuple[Lesson, Opinion, Verdict]


def fit_fusion(judged: Iterable[Judged]) -> Weights:
    """The prior trusts q_φ, and a few dialogs cannot undo that. So where q_φ still does harm on them, it is ignored."""
    examples, stated = Examples(), []
    choices: list[tuple[Node, int]] = []  # among the values that can be proposed, which None cannot
    for lesson, opinion, verdict in judged:
        scene, outcome = lesson.scene, lesson.outcome
        if lesson.has_state:
            stated.append((lesson, opinion, verdict))
            slots = fusion.slot_nodes(verdict.slots, scene, opinion)
            for slot, (values, node) in slots.items():
                wanted = identity(outcome.state.get(slot, EMPTY))
                truth = [*map(identity, values), wanted].index(wanted)
                examples.add([node], [truth])
                choices.append((node[:-1], truth))
        if lesson.has_acts:
            nodes = fusion.act_nodes(verdict.acts, opinion.guess)
            truths = [int(act in outcome.acts) for act in nodes]
            examples.add(list(nodes.values()), truths)
            choices += zip(nodes.values(), truths, strict=True)

    def mistakes(weights: Weights) -> int:
        return sum(int(scores(node, weights).argmax()) != truth for node, truth in choices)

    weights = train(examples, prior.FUSION, l1=0.0, l2=FUSION_L2)
    if mistakes(weights) > mistakes(prior.UNFUSED):
        return prior.UNFUSED
    return weights | {"turn": weights["turn"] + _turn_shift(stated, weights)}


def _turn_shift(judged: Sequence[Judged], weights: Weights) -> float:
    """One Newton step on the log-odds that a turn needs no edit, which also counts the errors that no node sees."""
    slope, curvature = 0.0, TURN_L2
    for lesson, opinion, verdict in judged:
        proposal = decide(fuse(verdict, lesson.scene, opinion, weights), lesson.scene.last.state, "")
        slope += (not changes_between(proposal.state, lesson.outcome.state)) - proposal.turn_confidence
        curvature += proposal.turn_confidence * (1 - proposal.turn_confidence)
    return slope / curvature
