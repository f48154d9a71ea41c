"""The SDM tracker (Lee 2013) with its act tagger: fit, propose, save and load."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from turnwise.engine.evaluation.schedule import is_spoken
from turnwise.engine.sdm import new_acts
from turnwise.engine.sdm.fusion import opinions
from turnwise.engine.sdm.inference import adopt, decide, fuse, judge
from turnwise.engine.sdm.parts import Parts, load_parts, save_parts
from turnwise.engine.sdm.scene import Past, Scene, read_turns
from turnwise.engine.sdm.training import Clock, fit_parts
from turnwise.engine.speech.tracker import SpokenTracker
from turnwise.engine.text.lexicon import Lexicon
from turnwise.storage.records import ActKey, Dialog, Guess, Proposal
from turnwise.storage.schema import Ontology

# Of a time limit, the most for the tracker of spoken dialogs. With none of those it takes no time.
SPOKEN_SHARE = 0.6


class Sdm:
    """Safe to share between threads."""

    def __init__(self, parts: Parts, lexicon: Lexicon | None = None) -> None:
        self._parts = parts
        self._lexicon = lexicon
        self._unused: tuple[Lexicon | None, list[ActKey]] = (None, [])

    @classmethod
    def fit(
        cls,
        dialogs: Sequence[Dialog],
        ontology: Ontology,
        *,
        guesses: Mapping[str, Sequence[Guess]] | None = None,
        seconds: float | None = None,
        seed: int = 0,
    ) -> "Sdm":
        """Learn from whatever labels `dialogs` have, which may be none.

        `guesses` holds q_φ's hypotheses by dialog id, only for dialogs that it did not train on.
        With no limit in `seconds`, the same seed gives the same model.
        """
        clock = Clock(seconds)
        lexicon = Lexicon.build(ontology, dialogs)
        spoken = SpokenTracker.fit(dialogs, lexicon, deadline=clock.at(SPOKEN_SHARE), seed=seed)
        return cls(replace(fit_parts(dialogs, lexicon, guesses or {}, clock.rest(), seed), spoken=spoken), lexicon)

    def propose(
        self, dialog: Dialog, ontology: Ontology, *, guesses: Sequence[Guess] | None = None, follow_labels: bool = True
    ) -> list[Proposal]:
        """A proposal for every turn, from the text up to its answer and the turns before it.

        Those count with their labels where they have them and `follow_labels` is set, and else as proposed.
        In a dialog with N-best lists, a turn's state owes nothing to its answer, and so nothing to q_φ.
        """
        parts, lexicon = self._parts, self._lexicon_for(ontology)
        unused = self._unused_acts(lexicon)
        heard = opinions(guesses or ())
        spoken = parts.spoken if is_spoken(dialog) else None
        tracks = iter(spoken.track(dialog, lexicon, follow_labels=follow_labels) if spoken else ())
        past: tuple[Past, ...] = ()
        proposals = []
        for turn, (user, answer) in zip(dialog.turns, read_turns(dialog.turns, lexicon, parts.spans), strict=True):
            scene = Scene(user, answer, past, lexicon)
            evidence = parts.evidence(scene)
            verdict, model = judge(evidence, parts.acts, parts.tracker, parts.tagger), "sdm"
            verdict = replace(verdict, acts={**verdict.acts, **new_acts.suggest(unused, evidence)})
            if opinion := next(heard, None):
                verdict, model = fuse(verdict, scene, opinion, parts.fusion), "vls+sdm"
            tracked = next(tracks, None)
            proposal = adopt(tracked, verdict.acts, model) if tracked else decide(verdict, scene.last.state, model)
            state = turn.state if follow_labels and turn.state is not None else proposal.state
            acts = turn.acts if follow_labels and turn.acts is not None else proposal.acts
            past = scene.history(scene.finish(state, {act.key for act in acts}))
            proposals.append(proposal)
        return proposals

    def save(self, folder: Path) -> None:
        save_parts(self._parts, folder)

    @classmethod
    def load(cls, folder: Path) -> "Sdm":
        return cls(load_parts(folder))

    def _lexicon_for(self, ontology: Ontology) -> Lexicon:
        """Slots, values and entities that were added since the fit count at once."""
        lexicon = self._lexicon
        if lexicon is None or (lexicon.ontology is not ontology and lexicon.ontology != ontology):
            lexicon = self._lexicon = Lexicon(ontology, self._parts.counts)
        return lexicon

    def _unused_acts(self, lexicon: Lexicon) -> list[ActKey]:
        parts, (known_for, acts) = self._parts, self._unused
        if known_for is not lexicon:
            acts = [] if parts.refuted is None else new_acts.open_acts(parts.acts, lexicon, parts.refuted)
            self._unused = (lexicon, acts)
        return acts
