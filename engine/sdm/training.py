"""Fitting SDM's stages in order. Each learns from what the ones before it say of dialogs that they have not seen."""

import math
import random
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from turnwise.engine.sdm import acts, cues, features, focus, fusion
from turnwise.engine.sdm.crf import Examples, Weights, train
from turnwise.engine.sdm.fusion import Opinion
from turnwise.engine.sdm.hypotheses import EMPTY, Evidence, hypotheses, identity, index_of
from turnwise.engine.sdm.inference import tag, track
from turnwise.engine.sdm.parts import Parts
from turnwise.engine.sdm.relations import related
from turnwise.engine.sdm.ridge import Ridge, Scores
from turnwise.engine.sdm.scene import Past, Scene, messages, read_turns
from turnwise.engine.sdm.spans import Passage, SpanFinder
from turnwise.engine.text.lexicon import Lexicon
from turnwise.storage.records import DONTCARE, ActKey, Dialog, Guess, fold

MAX_TURNS = 4_000
MAX_DIALOG_TURNS = 200
# A cautious guess at the rate of fitting, which sizes the sample for a time limit. Deadlines do the rest.
TURNS_PER_SECOND = 80
MIN_TURNS = 40
MAX_FUSION_DIALOGS = 100
MIN_NOVELTY = 0.1  # from which a slot counts as open
TRACKER_L1, TRACKER_L2 = 0.4, 3.0
TAGGER_L1, TAGGER_L2 = 0.5, 6.0
FUSION_L2 = 8.0


@dataclass(frozen=True)
class Lesson:
    """A labeled turn, with what came of it."""

    scene: Scene
    outcome: Past
    dialog: int
    has_state: bool  # and so has the turn before, or its changes would be those of several turns
    has_acts: bool
    opinion: Opinion | None


Taught = Sequence[tuple[Lesson, Evidence]]


class Clock:
    def __init__(self, seconds: float | None) -> None:
        self._start, self.seconds = time.monotonic(), math.inf if seconds is None else max(seconds, 1e-3)

    def at(self, share: float) -> float:
        """When this share of the time is up."""
        return self._start + share * self.seconds

    def past(self, share: float) -> bool:
        return time.monotonic() > self.at(share)


def fit_parts(
    dialogs: Sequence[Dialog],
    lexicon: Lexicon,
    guesses: Mapping[str, Sequence[Guess]],
    clock: Clock,
    seed: int,
) -> Parts:
    labeled = [dialog for dialog in dialogs if dialog.has_labels]
    known = sorted({act.key for dialog in labeled for turn in dialog.turns for act in turn.acts or ()})
    sample, reserved = _sample(labeled, guesses, clock.seconds, seed)
    spans, blind = SpanFinder.fit(_passages(sample, lexicon))
    lessons: list[Lesson] = []
    for number, dialog in enumerate(sample):
        if len(lessons) >= MIN_TURNS and clock.past(0.35):
            break
        said = guesses[dialog.id] if dialog.id in reserved else ()
        lessons += _lessons(dialog, number, lexicon.without(dialog), blind[number], said)

    state_cues, state_scores = _fit_cues(lessons, for_acts=False)
    act_cues, act_scores = _fit_cues(lessons, for_acts=True)
    focus_weights, evidence = _fit_focus(lessons, state_scores, act_scores)
    taught = list(zip(lessons, evidence, strict=True))
    first = [pair for pair in taught if pair[0].opinion is None]
    later = [pair for pair in taught if pair[0].opinion is not None]

    tracker, tagger = _Tracker(), _Tagger(known)
    tagger.learn(first, clock, 0.45, 0.55)
    tracker.learn(first, clock, 0.7, 0.85 if later else 1.0)
    fusion_weights = _fit_fusion(later, tracker.weights, tagger.weights, known, clock)
    if later and not clock.past(0.9):
        tagger.learn(later, clock, 0.92, 0.94)
        tracker.learn(later, clock, 0.96, 1.0)
    weights = focus_weights, tracker.weights, tagger.weights, fusion_weights
    return Parts(lexicon.counts, known, spans, state_cues, act_cues, *weights)


def _sample(
    labeled: Sequence[Dialog], guesses: Mapping[str, Sequence[Guess]], seconds: float, seed: int
) -> tuple[list[Dialog], set[str]]:
    """The dialogs to learn from, and the ids of those among them that teach the fusion stage."""
    budget = min(MAX_TURNS, max(MIN_TURNS, seconds * TURNS_PER_SECOND))
    shuffled = random.Random(seed).sample(labeled, len(labeled))
    mean_turns = sum(len(dialog.turns) for dialog in labeled) / max(len(labeled), 1)
    room = min(MAX_FUSION_DIALOGS, int(min(len(labeled), budget / max(mean_turns, 1)) / 3))
    reserved = set([each.id for each in shuffled if len(guesses.get(each.id, ())) == len(each.turns)][:room])
    # One in three at most is reserved, and they are spread out, so a sample that is cut short keeps both kinds.
    rest = [dialog for dialog in shuffled if dialog.id not in reserved]
    for place, dialog in enumerate(dialog for dialog in shuffled if dialog.id in reserved):
        rest.insert(3 * place + 2, dialog)
    sample = []
    for dialog in rest:
        if budget > 0:
            sample.append(dialog)
            budget -= min(len(dialog.turns), MAX_DIALOG_TURNS)
    return sample, reserved


def _passages(dialogs: Sequence[Dialog], lexicon: Lexicon) -> list[Passage]:
    open_names = {slot.name for slot in lexicon.slots if lexicon.novelty(slot) >= MIN_NOVELTY}
    passages = []
    for dialog in dialogs:
        turns = dialog.turns[:MAX_DIALOG_TURNS]
        values = defaultdict(list)
        for slot, value in dict.fromkeys(pair for turn in turns for pair in (turn.state or {}).items()):
            if slot.name in open_names and fold(value) != DONTCARE:
                values[slot.name].append(value)
        passages.append(Passage(messages([turn for turn in turns if turn.state is not None]), values))
    return passages


def _lessons(
    dialog: Dialog, number: int, lexicon: Lexicon, spans: SpanFinder, guesses: Sequence[Guess]
) -> Iterator[Lesson]:
    turns = dialog.turns[:MAX_DIALOG_TURNS]
    opinions = fusion.opinions(guesses)
    past: tuple[Past, ...] = ()
    grounded = True
    for turn, (user, answer) in zip(turns, read_turns(turns, lexicon, spans), strict=True):
        scene = Scene(user, answer, past, lexicon)
        outcome = scene.finish(scene.last.state if turn.state is None else turn.state, {a.key for a in turn.acts or ()})
        has_state, has_acts, opinion = grounded and turn.state is not None, turn.acts is not None, next(opinions, None)
        if has_state or has_acts:
            yield Lesson(scene, outcome, number, has_state, has_acts, opinion)
        past, grounded = scene.history(outcome), turn.state is not None


def _fit_cues(lessons: Sequence[Lesson], *, for_acts: bool) -> tuple[Ridge, list[Scores]]:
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
    lessons: Sequence[Lesson], state_scores: Sequence[Scores], act_scores: Sequence[Scores]
) -> tuple[Weights, list[Evidence]]:
    inputs = list(zip((lesson.scene for lesson in lessons), state_scores, act_scores, strict=True))
    nodes = [focus.focus_node(*each) for each in inputs]
    examples = Examples()
    for lesson, node in zip(lessons, nodes, strict=True):
        if lesson.outcome.domain in lesson.scene.domains:
            examples.add([node], [lesson.scene.domains.index(lesson.outcome.domain)])
    # It has too few weights to overfit, so its own outputs need no cross-fitting.
    weights = train(examples, focus.PRIOR, l1=0.1, l2=1.0)
    return weights, [
        Evidence(*each, focus.focus_of(each[0], node, weights)) for each, node in zip(inputs, nodes, strict=True)
    ]


class _Tracker:
    """Learns from more and more turns, each time from the weights so far."""

    def __init__(self) -> None:
        self._examples = Examples()
        self.weights = features.PRIOR

    def learn(self, taught: Taught, clock: Clock, read_by: float, done_by: float) -> None:
        fresh = not self._examples.sizes
        added = []
        for lesson, evidence in taught:
            if len(added) >= MIN_TURNS and clock.past(read_by):
                break
            if lesson.has_state:
                nodes = hypotheses(evidence)
                rows = [features.node_features(slot, node, evidence) for slot, node in nodes.items()]
                truth = [index_of(lesson.outcome.state.get(slot, EMPTY), node) for slot, node in nodes.items()]
                added.append((self._examples.add(rows, truth), nodes, lesson.scene.lexicon))
        if fresh:
            self._train(40, clock.at((read_by + done_by) / 2))
        alone = self._examples.alone(self.weights)
        for where, nodes, lexicon in added:
            self._examples.relate(where, related(nodes, lexicon, alone[where]))
        self._train(60 if fresh else 30, clock.at(done_by))

    def _train(self, iterations: int, deadline: float) -> None:
        self.weights = train(
            self._examples,
            features.PRIOR,
            l1=TRACKER_L1,
            l2=TRACKER_L2,
            start=self.weights,
            iterations=iterations,
            deadline=deadline,
        )


class _Tagger:
    def __init__(self, known: Sequence[ActKey]) -> None:
        self._examples, self._known = Examples(), known
        self.weights = acts.PRIOR

    def learn(self, taught: Taught, clock: Clock, read_by: float, done_by: float) -> None:
        for count, (lesson, evidence) in enumerate(taught):
            if count >= MIN_TURNS and clock.past(read_by):
                break
            if lesson.has_acts:
                nodes = acts.act_nodes(evidence, self._known)
                self._examples.add(list(nodes.values()), [int(act in lesson.outcome.acts) for act in nodes])
        self.weights = train(
            self._examples, acts.PRIOR, l1=TAGGER_L1, l2=TAGGER_L2, start=self.weights, deadline=clock.at(done_by)
        )


def _fit_fusion(taught: Taught, tracker: Weights, tagger: Weights, known: Sequence[ActKey], clock: Clock) -> Weights:
    examples = Examples()
    for lesson, evidence in taught:
        if lesson.opinion is None or clock.past(0.95):
            break
        scene, outcome = lesson.scene, lesson.outcome
        if lesson.has_state:
            slots = fusion.slot_nodes(track(evidence, tracker), scene.last.state, lesson.opinion, scene.lexicon.slots)
            for slot, (values, node) in slots.items():
                wanted = identity(outcome.state.get(slot, EMPTY))
                examples.add([node], [[*map(identity, values), wanted].index(wanted)])
        if lesson.has_acts:
            nodes = fusion.act_nodes(tag(evidence, known, tagger), lesson.opinion.guess)
            examples.add(list(nodes.values()), [int(act in outcome.acts) for act in nodes])
    return train(examples, fusion.PRIOR, l1=0.0, l2=FUSION_L2)
