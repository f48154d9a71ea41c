"""A simulated annotator: label what the queue offers from the corpus, refit SDM, and score it."""

import random
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial

from turnwise.engine.active_learning.ranking import POOL, Propose, rank
from turnwise.engine.evaluation.labels import Edits, dialog_edits
from turnwise.engine.sdm.model import Sdm
from turnwise.storage.records import Dialog, Proposal
from turnwise.storage.schema import Ontology, Schema


@dataclass(frozen=True)
class Corpus:
    """The labeled dialogs that a simulation runs on."""

    pool: tuple[Dialog, ...]  # labeled; a dialog's labels are revealed when the queue offers it
    scored: tuple[Dialog, ...]  # never offered, and never shown to the ranking
    declared: Ontology  # what is known before any label
    described: Schema  # also the slots and acts that labels bring, with what their format implies

    def ontology(self, labeled: Sequence[Dialog]) -> Ontology:
        """What a project with just these labels would know: even a slot's name can give away a hidden label."""
        turns = [turn for dialog in labeled for turn in dialog.turns]
        slots = {*self.declared.schema.slots, *(slot for turn in turns for slot in turn.state or ())}
        acts = {*self.declared.schema.acts, *(act.key for turn in turns for act in turn.acts or ())}
        names = {*self.declared.schema.roles, *(key.act for key in acts)}
        schema = replace(
            self.described,
            slots={slot: spec for slot, spec in self.described.slots.items() if slot in slots},
            roles={name: role for name, role in self.described.roles.items() if name in names},
            acts=tuple(key for key in self.described.acts if key in acts),
        )
        return replace(self.declared, schema=schema)


@dataclass(frozen=True)
class Stage:
    """How far one annotator has come. It holds no model, so any process can take it further."""

    order: str
    seed: int
    labeled: tuple[str, ...] = ()
    turns: int = 0
    spent: Edits = Edits()  # on the labeled dialogs, each with the proposals that it had when it was labeled


def advance(corpus: Corpus, stage: Stage, size: int) -> tuple[Edits | None, Stage]:
    """Refit to the stage's labels, and label on up to `size`. Returns that fit's score, if any, and the next stage."""
    by_id = {dialog.id: dialog for dialog in corpus.pool}
    labeled = [by_id[id] for id in stage.labeled]
    propose: Propose | None = None
    score = None
    if labeled:
        ontology = corpus.ontology(labeled)
        propose = partial(Sdm.fit(labeled, ontology, seed=stage.seed).propose, ontology=ontology)
        score = _edits(corpus.scored, propose)
    ids = list(stage.labeled)
    while len(ids) < size:
        ids += _offer(corpus.pool, ids, stage, propose)[: size - len(ids)]
    new = [by_id[id] for id in ids[len(labeled) :]]
    turns = stage.turns + sum(len(dialog.turns) for dialog in new)
    return score, replace(stage, labeled=tuple(ids), turns=turns, spent=stage.spent + _edits(new, propose))


def _offer(pool: Sequence[Dialog], labeled: Collection[str], stage: Stage, propose: Propose | None) -> list[str]:
    done = set(labeled)
    if stage.order != "file":
        pool = random.Random(stage.seed).sample(pool, len(pool))
    waiting = [dialog for dialog in pool if dialog.id not in done]
    if stage.order != "informative":
        return [dialog.id for dialog in waiting]
    candidates = random.Random(f"{stage.seed} {len(done)}").sample(waiting, min(POOL, len(waiting)))
    return rank(candidates, [dialog for dialog in pool if dialog.id in done][:POOL], propose)


def _edits(dialogs: Sequence[Dialog], propose: Propose | None) -> Edits:
    return sum((dialog_edits(dialog, (propose or _blank)(dialog)) for dialog in dialogs), Edits())


def _blank(dialog: Dialog) -> list[Proposal]:
    proposals = [Proposal({}, (), "", 0.0)]
    for turn in dialog.turns[:-1]:
        proposals.append(proposals[-1] if turn.state is None else Proposal(turn.state, (), "", 0.0))
    return proposals
