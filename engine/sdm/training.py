"""Fitting SDM's stages in order. Each learns from what the ones before it say of dialogs that they have not seen."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice

from turnwise.engine.crf.model import Examples, Node, Weights, scores, train
from turnwise.engine.sdm import act_tagger, cues, domain_focus, fusion, prior
from turnwise.engine.sdm.candidates import EMPTY, Evidence, identity, index_of
from turnwise.engine.sdm.examples import (
    MIN_TURNS,
    SourceHypotheses,
    TrainingExample,
    draw_sample,
    labeled_last,
    lessons_of,
    passages_of,
)
from turnwise.engine.sdm.features.relational import related
from turnwise.engine.sdm.inference import (
    TurnPrediction,
    active_slots,
    decide,
    fuse,
    judge,
    score_turn,
    slot_node,
    tag_nodes,
)
from turnwise.engine.sdm.interactions import Interactions, Scorer
from turnwise.engine.sdm.mentions.spans import SpanFinder
from turnwise.engine.sdm.ridge import Ridge, Scores
from turnwise.engine.sdm.serialization import SdmParameters
from turnwise.engine.text.lexicon import Lexicon
from turnwise.storage.records import ActKey, Dialog, changes_between

FUSION_L2 = 20.0
TURN_L2 = 60.0

# A reserved turn, with the prediction for it so far.
Judged = tuple[TrainingExample, TurnPrediction]


def fit_fusion(judged: Sequence[Judged]) -> dict[str, Weights]:
    """The weights of each source that helps, in the order in which they apply. Each is fitted after those before it."""
    fitted = {}
    for source in dict.fromkeys((fusion.Q, *sorted({name for lesson, _ in judged for name in lesson.sources}))):
        if weights := _fit_source(source, [pair for pair in judged if source in pair[0].sources]):
            fitted[source] = weights
            judged = [
                (lesson, fuse(verdict, lesson.scene, own, weights) if (own := lesson.sources.get(source)) else verdict)
                for lesson, verdict in judged
            ]
    return fitted


def _fit_source(source: str, judged: Sequence[Judged]) -> Weights | None:
    """The prior trusts a source, and a few dialogs cannot undo that. So one that does not help is left out."""
    examples = Examples()
    choices: list[tuple[Node, int]] = []  # among the values that can be proposed, which None cannot
    for lesson, verdict in judged:
        outcome, opinion = lesson.outcome, lesson.sources[source]
        if lesson.has_state:
            for slot, (values, node) in fusion.slot_nodes(verdict.slots, lesson.scene, opinion).items():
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
    gain = mistakes(prior.UNFUSED) - mistakes(weights)
    if gain < 0 or (gain == 0 and source != fusion.Q):
        return None
    return weights | {"turn": weights["turn"] + _turn_shift(source, judged, weights)}


def _turn_shift(source: str, judged: Sequence[Judged], weights: Weights) -> float:
    """One Newton step on the log-odds that a turn needs no edit, which also counts the errors that no node sees."""
    slope, curvature = 0.0, TURN_L2
    for lesson, verdict in (pair for pair in judged if pair[0].has_state):
        proposal = decide(fuse(verdict, lesson.scene, lesson.sources[source], weights), lesson.scene.last.state, "")
        slope += (not changes_between(proposal.state, lesson.outcome.state)) - proposal.turn_confidence
        curvature += proposal.turn_confidence * (1 - proposal.turn_confidence)
    return slope / curvature


# Bounds memory when a schema has hundreds of slots in one domain.
MAX_HYPOTHESES = 400_000
TRACKER_L1, TRACKER_L2 = 0.3, 4.0
LATELY_L1 = 6.0
TAGGER_L1, TAGGER_L2 = 0.5, 6.0


# Each turn with the evidence of its windows.
Taught = Sequence[tuple[TrainingExample, Sequence[Evidence]]]


class Clock:
    def __init__(self, seconds: float | None) -> None:
        self._start, self.seconds = time.monotonic(), math.inf if seconds is None else max(seconds, 1e-3)

    def at(self, share: float) -> float:
        """When this share of the time is up."""
        return self._start + share * self.seconds

    def past(self, share: float) -> bool:
        return time.monotonic() > self.at(share)

    def rest(self) -> "Clock":
        return Clock(self.at(1.0) - time.monotonic())


def fit_parts(
    dialogs: Sequence[Dialog],
    lexicon: Lexicon,
    hypotheses: SourceHypotheses,
    clock: Clock,
    seed: int,
) -> SdmParameters:
    labeled = [dialog for dialog in dialogs if dialog.has_labels]
    known = sorted({act.key for dialog in labeled for turn in dialog.turns for act in turn.acts or ()})
    sample, reserved = draw_sample(labeled, hypotheses, clock.seconds, seed)
    spans, blind = SpanFinder.fit(passages_of(sample, lexicon))
    lessons: list[TrainingExample] = []
    recent = labeled_last(labeled)
    for number, dialog in enumerate(sample):
        if len(lessons) >= MIN_TURNS and clock.past(0.35):
            break
        said = {name: own.get(dialog.id, ()) for name, own in hypotheses.items() if dialog.id in reserved}
        lessons += lessons_of(dialog, number, lexicon.without(dialog), blind[number], said, recent=dialog.id in recent)

    # The first stages learn from each window as if it were its whole turn.
    split = [[replace(lesson, scene=scene) for scene in lesson.scene.windows()] for lesson in lessons]
    windows = list(chain.from_iterable(split))
    state_cues, state_scores = _fit_cues(windows, for_acts=False)
    act_cues, act_scores = _fit_cues(windows, for_acts=True)
    focus_weights, evidence = _fit_focus(windows, state_scores, act_scores)
    in_order = iter(evidence)
    taught = [(lesson, list(islice(in_order, len(own)))) for lesson, own in zip(lessons, split, strict=True)]
    first = [pair for pair in taught if not pair[0].sources]
    later = [pair for pair in taught if pair[0].sources]

    unused = act_tagger.open_acts(known, lexicon)
    refuted = {act for lesson, each in taught if lesson.has_acts for act in act_tagger.suggest(unused, each)}

    learner = SdmTrainer(known, seed)
    learner.learn(first, read_by=clock.at(0.68 if later else 0.8), done_by=clock.at(0.8 if later else 1.0))
    fusion_weights = fit_fusion(
        [
            (
                lesson,
                judge(score_turn(each, known, learner.tracker, learner.tagger), lesson.scene.lexicon, learner.tracker),
            )
            for lesson, each in later
            if not clock.past(0.9)
        ]
    )
    if later and not clock.past(0.88):
        learner.learn(later, read_by=clock.at(0.91), done_by=clock.at(1.0))
    weights = focus_weights, learner.tracker, learner.tagger, fusion_weights
    return SdmParameters(
        lexicon.counts, lexicon.customers, known, spans, state_cues, act_cues, *weights, refuted=sorted(refuted)
    )


def _fit_cues(lessons: Sequence[TrainingExample], *, for_acts: bool) -> tuple[Ridge, list[Scores]]:
    views, targets = (cues.act_views, cues.act_targets) if for_acts else (cues.state_views, cues.state_targets)
    usable = [lesson.has_acts if for_acts else lesson.has_state for lesson in lessons]
    used = [lesson for lesson, use in zip(lessons, usable, strict=True) if use]
    ridge, held_out = Ridge.fit(
        [views(lesson.scene) for lesson in used],
        [targets(lesson.scene, lesson.outcome) for lesson in used],
        [lesson.dialog for lesson in used],
    )
    scores = iter(held_out)
    return ridge, [
        next(scores) if use else ridge.predict(views(each.scene)) for each, use in zip(lessons, usable, strict=True)
    ]


def _fit_focus(
    lessons: Sequence[TrainingExample], state_scores: Sequence[Scores], act_scores: Sequence[Scores]
) -> tuple[Weights, list[Evidence]]:
    inputs = list(zip((lesson.scene for lesson in lessons), state_scores, act_scores, strict=True))
    nodes = [domain_focus.focus_node(*each) for each in inputs]
    examples = Examples()
    for lesson, node in zip(lessons, nodes, strict=True):
        if lesson.outcome.domain in lesson.scene.domains:
            examples.add([node], [lesson.scene.domains.index(lesson.outcome.domain)])
    # It has too few weights to overfit, so its own outputs need no cross-fitting.
    weights = train(examples, prior.FOCUS, l1=0.1, l2=1.0)
    return weights, [
        Evidence(*each, domain_focus.focus_of(each[0], node, weights)) for each, node in zip(inputs, nodes, strict=True)
    ]


class SdmTrainer:
    """Fits the tracker and the tagger to more and more turns, each time from the weights so far."""

    def __init__(self, known: Sequence[ActKey], seed: int) -> None:
        self._known, self._seed = known, seed
        self._slots, self._acts = Examples(), Examples()
        self.tracker, self.tagger = Scorer(prior.TRACKER), Scorer(prior.TAGGER)

    def learn(self, taught: Taught, *, read_by: float, done_by: float) -> None:
        fresh = not self._slots.sizes
        added = []
        for count, (lesson, evidence) in enumerate(taught):
            if count >= MIN_TURNS and time.monotonic() > read_by:
                break
            if lesson.has_state and len(self._slots.unary) < MAX_HYPOTHESES:
                pooled = {slot: slot_node(slot, evidence, self.tracker) for slot in active_slots(evidence)}
                nodes, rows = {slot: node for slot, (node, _) in pooled.items()}, [own for _, own in pooled.values()]
                truth = [index_of(lesson.outcome.state.get(slot, EMPTY), node) for slot, node in nodes.items()]
                added.append((self._slots.add(rows, truth), nodes, lesson.scene.lexicon))
            if lesson.has_acts:
                tags = tag_nodes(evidence, self._known, self.tagger)
                self._acts.add(list(tags.values()), [int(act in lesson.outcome.acts) for act in tags])

        fit_tagger = partial(train, self._acts, prior.TAGGER, l1=TAGGER_L1, l2=TAGGER_L2)
        fit_tracker = partial(train, self._slots, prior.TRACKER, l1=_tracker_l1, l2=TRACKER_L2)
        started = time.monotonic()

        def by(share: float) -> float:
            return started + share * (done_by - started)

        tagger, tracker = fit_tagger(start=self.tagger.weights, deadline=by(0.2)), self.tracker.weights
        if fresh:
            # A fit with no relations shows which values are likely enough to need them.
            tracker = fit_tracker(iterations=40, deadline=by(0.4))
        alone = self._slots.alone(tracker)
        for where, nodes, lexicon in added:
            self._slots.relate(where, related(nodes, lexicon, alone[where]))
        tracker = fit_tracker(start=tracker, iterations=60, deadline=by(0.65))
        interactions = partial(Interactions.fit, seed=self._seed)
        self.tracker = Scorer(tracker, interactions(self._slots, prior.TRACKER, tracker, deadline=by(0.85)))
        self.tagger = Scorer(tagger, interactions(self._acts, prior.TAGGER, tagger, deadline=done_by))


def _tracker_l1(feature: str) -> float:
    return LATELY_L1 if feature.startswith(prior.LATELY) else TRACKER_L1
