"""Gives proposed acts the values that their answer quotes."""

import random
from collections.abc import Sequence
from dataclasses import replace

from turnwise.engine.classifiers.answers import Answer
from turnwise.engine.classifiers.quotes import QuoteTagger
from turnwise.engine.text.entities import Entities
from turnwise.storage.records import Dialog, Proposal

# How many words the tagger learns from: so many for each second of SDM's time limit, within these bounds.
WORDS_PER_SECOND, MIN_WORDS, MAX_WORDS = 300, 1_000, 15_000


def fit_quotes(dialogs: Sequence[Dialog], entities: Entities, seconds: float) -> QuoteTagger | None:
    """A tagger of quoted values, or None if no labeled act has one."""
    turns = [turn for dialog in dialogs for turn in dialog.turns if any(act.slot for act in turn.acts or ())]
    if not any(act.value for turn in turns for act in turn.acts or ()):
        return None
    room, answers, acts = min(MAX_WORDS, max(MIN_WORDS, seconds * WORDS_PER_SECOND)), [], []
    for turn in random.Random(0).sample(turns, len(turns)):
        if room <= 0:
            break
        answers.append(Answer.read(turn.system, entities))
        acts.append(turn.acts or ())
        room -= len(answers[-1].words) + 1
    fitted = QuoteTagger.fit(answers, acts)
    return fitted[0] if fitted else None


def with_values(
    proposal: Proposal, answer: str, quotes: QuoteTagger | None, entities: Entities, earlier: Proposal | None
) -> Proposal:
    """The proposal with its acts' values. Those of an `earlier` proposal for the same answer are used again."""
    if not quotes or not any(quotes.column(act.key) for act in proposal.acts):
        return proposal
    if earlier and [act.key for act in earlier.acts] == [act.key for act in proposal.acts]:
        return replace(proposal, acts=earlier.acts)
    return replace(proposal, acts=quotes.with_values(proposal.acts, Answer.read(answer, entities)))
