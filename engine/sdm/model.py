"""The SDM tracker (Lee 2013) with its act tagger: fit, propose, save and load."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from turnwise.engine.evaluation.scored_turns import is_spoken
from turnwise.engine.sdm import act_tagger
from turnwise.engine.sdm.cache import Step, StepCache
from turnwise.engine.sdm.context import PreviousTurn, TurnContext, read_turn, texts_of
from turnwise.engine.sdm.fusion import Q, SourceScores, by_turn
from turnwise.engine.sdm.inference import UNSCORED, adopt, decide, fuse, judge, score_turn
from turnwise.engine.sdm.serialization import SdmParameters, load_parts, save_parts
from turnwise.engine.sdm.spoken.model import Tracked
from turnwise.engine.sdm.spoken.tracker import SpokenTracker
from turnwise.engine.sdm.training import Clock, fit_parts
from turnwise.engine.text.lexicon import Lexicon
from turnwise.storage.records import ActKey, Dialog, Proposal, TurnHypotheses
from turnwise.storage.schema import Ontology

# Of a time limit, the most for the tracker of spoken dialogs. With none of those it takes no time.
SPOKEN_SHARE = 0.6


class _Prepared(NamedTuple):
    """What holds until the ontology changes."""

    lexicon: Lexicon
    unused: Sequence[ActKey]
    cache: StepCache


class Sdm:
    """The state tracker and act tagger. Thread-safe."""

    def __init__(self, parts: SdmParameters, lexicon: Lexicon | None = None) -> None:
        self._parts = parts
        self._lexicon = lexicon
        self._prepared: _Prepared | None = None
        self._lock = threading.Lock()

    @classmethod
    def fit(
        cls,
        dialogs: Sequence[Dialog],
        ontology: Ontology,
        *,
        hypotheses: Mapping[str, Mapping[str, Sequence[TurnHypotheses]]] | None = None,
        guesses: Mapping[str, Sequence[TurnHypotheses]] | None = None,
        seconds: float | None = None,
        seed: int = 0,
    ) -> "Sdm":
        """Learn from whatever labels `dialogs` have, which may be none.

        `hypotheses` holds each source's hypotheses by dialog id, only for dialogs that the source did not train on.
        A source that does not help on those gets no weight.
        With no limit in `seconds`, the same seed gives the same model.
        """
        clock = Clock(seconds)
        lexicon = Lexicon.build(ontology, dialogs)
        spoken = SpokenTracker.fit(dialogs, lexicon, deadline=clock.at(SPOKEN_SHARE), seed=seed)
        hypotheses = {Q: guesses} if guesses else hypotheses
        return cls(replace(fit_parts(dialogs, lexicon, hypotheses or {}, clock.rest(), seed), spoken=spoken), lexicon)

    def propose(
        self,
        dialog: Dialog,
        ontology: Ontology,
        *,
        hypotheses: Mapping[str, Sequence[TurnHypotheses]] | None = None,
        guesses: Sequence[TurnHypotheses] | None = None,
        follow_labels: bool = True,
    ) -> list[Proposal]:
        """A proposal for every turn, from the text up to its answer and the turns before it.

        Those count with their labels where they have them and `follow_labels` is set, and else as proposed.
        `hypotheses` holds each source's hypotheses for this dialog. Those of a source with no weight are ignored.
        In a dialog with N-best lists, a turn's state owes nothing to its answer, and so nothing to the sources.
        Asked about a recent dialog again, it recomputes only what the differences can change.
        """
        prepared = self._prepare(ontology)
        key = dialog.id, follow_labels
        hypotheses = {Q: guesses} if guesses else hypotheses or {}
        weighted = {source: hypotheses[source] for source in self._parts.fusion if source in hypotheses}
        earlier, by_source = iter(prepared.cache.get(key)), by_turn(weighted, len(dialog.turns))
        spoken = self._parts.spoken if is_spoken(dialog) else None
        tracks = iter(spoken.track(dialog, prepared.lexicon, follow_labels=follow_labels) if spoken else ())
        past: tuple[PreviousTurn, ...] = ()
        steps = []
        for turn, texts, sources in zip(dialog.turns, texts_of(dialog.turns), by_source, strict=True):
            step = self._step(prepared, texts, past, sources, next(tracks, None), next(earlier, None))
            state = turn.state if follow_labels and turn.state is not None else step.proposal.state
            acts = turn.acts if follow_labels and turn.acts is not None else step.proposal.acts
            past = step.scene.history(step.scene.finish(dict(state), {act.key for act in acts}))
            steps.append(step)
        # A caller may have asked for the opening alone.
        prepared.cache.put(key, [*steps, *earlier])
        return [step.proposal for step in steps]

    def save(self, folder: Path) -> None:
        save_parts(self._parts, folder)

    @classmethod
    def load(cls, folder: Path) -> "Sdm":
        return cls(load_parts(folder))

    def _step(
        self,
        prepared: _Prepared,
        texts: tuple[str, str, str],
        past: Sequence[PreviousTurn],
        sources: Mapping[str, SourceScores],
        tracked: Tracked | None,
        earlier: Step | None,
    ) -> Step:
        """One turn's proposal, with as much of its `earlier` step as still holds."""
        parts, lexicon = self._parts, prepared.lexicon
        earlier = earlier if earlier and earlier.texts == texts else None
        scene = TurnContext(
            earlier.scene.messages if earlier else read_turn(texts, lexicon, parts.spans), past, lexicon
        )
        if earlier and earlier.scene.context == scene.context:
            same_state = list(earlier.scene.last.state.items()) == list(scene.last.state.items())
            if same_state and (earlier.sources, earlier.tracked) == (sources, tracked):
                return earlier
            windows = zip(earlier.evidence, scene.windows(), strict=True)
            evidence, scored = [replace(each, scene=window) for each, window in windows], earlier.scored
        else:
            evidence, scored = [parts.evidence(window) for window in scene.windows()], UNSCORED
        scored = score_turn(evidence, parts.acts, parts.tracker, parts.tagger, unused=prepared.unused, earlier=scored)
        verdict, model = judge(scored, lexicon, parts.tracker), "+".join((*sources, "sdm"))
        for source, opinion in sources.items():
            verdict = fuse(verdict, scene, opinion, parts.fusion[source])
        proposal = adopt(tracked, verdict.acts, model) if tracked else decide(verdict, scene.last.state, model)
        # A copy leaves behind what the evidence has cached, which is most of its memory.
        return Step(texts, scene, sources, tracked, [replace(each) for each in evidence], scored, proposal)

    def _prepare(self, ontology: Ontology) -> _Prepared:
        """Slots, values and entities that were added since the fit count at once."""
        with self._lock:
            parts, lexicon = self._parts, self._lexicon
            if lexicon is None or (lexicon.ontology is not ontology and lexicon.ontology != ontology):
                lexicon = self._lexicon = Lexicon(ontology, parts.counts, parts.customers)
            if self._prepared is None or self._prepared.lexicon is not lexicon:
                unused = [] if parts.refuted is None else act_tagger.open_acts(parts.acts, lexicon, parts.refuted)
                self._prepared = _Prepared(lexicon, unused, StepCache())
            return self._prepared
