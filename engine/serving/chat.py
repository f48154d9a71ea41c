"""The chat tester, for the page and the terminal: the served p_θ's answers, with SDM's opinion of each."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from turnwise.engine.interfaces import Exchange
from turnwise.engine.serving.checkpoints import Checkpoints
from turnwise.engine.serving.model_cache import Models
from turnwise.storage.db.store import Store
from turnwise.storage.errors import NotReady, TurnwiseError
from turnwise.storage.project import Project
from turnwise.storage.records import Dialog, Proposal, Slot, State, Turn, fold

T = TypeVar("T")

# SDM reads this many turns, and takes the state before them from its own earlier opinions.
SDM_TURNS = 12
# A slot that neither model fills is still shown if SDM gives some value this probability.
WORTH_SHOWING = 0.1
WORDING_DIALOGS = 1_500


@dataclass(frozen=True)
class SlotReading:
    """What the two models make of one slot. The empty value means unset."""

    slot: Slot
    believed: str  # by the bot
    tracked: str = ""  # by SDM
    odds: tuple[tuple[str, float], ...] = ()  # SDM's likely values, `tracked` first unless it is unset
    differs: bool = False


@dataclass(frozen=True)
class Answer:
    exchange: Exchange
    model: str  # p_θ's checkpoint
    opinion: Proposal | None = None  # SDM's, once the reply is whole
    trouble: str = ""  # why SDM has none

    def readings(self) -> list[SlotReading]:
        state, opinion = self.exchange.state, self.opinion
        if opinion is None:
            return [SlotReading(slot, value) for slot, value in state.items()]
        doubted = [
            slot
            for slot, others in opinion.alternatives.items()
            if any(value and odds >= WORTH_SHOWING for value, odds in others)
        ]
        return [_reading(slot, state, opinion) for slot in dict.fromkeys([*state, *opinion.state, *doubted])]


class ServedBot:
    """It keeps no conversation, so any number of chats and threads can share one."""

    def __init__(self, project: Project, models: Models) -> None:
        self._store, self._checkpoints, self._models = project.store, Checkpoints(project.checkpoints), models

    def reply(self, history: Sequence[Answer], user: str) -> Iterator[Answer]:
        """The answer as it grows, and last with SDM's opinion. The p_θ that begins it also ends it."""
        name, bot = use_served_bot(self._checkpoints, lambda name: (name, self._models.p.get(name)))
        bot.mask(wording_dialogs(self._store), self._store.model_ontology())
        for exchange in bot.stream([each.exchange for each in history], user, self._store.model_ontology()):
            yield Answer(exchange, name)
        yield self._with_opinion(history, Answer(exchange, name))

    def _with_opinion(self, history: Sequence[Answer], answer: Answer) -> Answer:
        """SDM is told the words and never the bot's belief, so that it can disagree."""
        turns = tuple(
            Turn(each.exchange.user, each.exchange.reply, each.opinion.state if each.opinion else None)
            for each in (*history, answer)[-SDM_TURNS:]
        )
        try:
            if not (name := self._checkpoints.serving().sdm):
                return replace(answer, trouble="No SDM has been trained yet.")
            proposals = self._models.sdm.get(name).propose(Dialog("chat", turns), self._store.model_ontology())
        except (TurnwiseError, OSError) as error:
            return replace(answer, trouble=str(error))
        return replace(answer, opinion=proposals[-1])


def use_served_bot(checkpoints: Checkpoints, use: Callable[[str], T]) -> T:
    """Call `use` with the name of p_θ's checkpoint, and again if a promotion pruned that one under it."""
    while name := checkpoints.serving().p:
        try:
            return use(name)
        except (TurnwiseError, OSError):
            if checkpoints.serving().p == name:
                raise
    raise NotReady(
        "Chat needs a trained VLS-GPT model, and this project has none yet. "
        "Label or import some dialogs, then run 'turnwise train'."
    )


def wording_dialogs(store: Store) -> Iterator[Dialog]:
    """The training dialogs in which to find the shared wording for an older p_θ, the labeled ones first."""
    for has_labels in (True, False):
        yield from store.dialogs.iterate(splits=("train",), has_labels=has_labels, limit=WORDING_DIALOGS)


def as_dialog(answers: Sequence[Answer]) -> Dialog:
    """A conversation for `Store.add_chat`: its words alone."""
    return Dialog("", tuple(Turn(each.exchange.user, each.exchange.reply) for each in answers))


def _reading(slot: Slot, state: State, opinion: Proposal) -> SlotReading:
    believed, tracked = state.get(slot, ""), opinion.state.get(slot, "")
    first = ((tracked, opinion.slot_confidence[slot]),) if tracked else ()
    odds = (*first, *opinion.alternatives.get(slot, ()))
    return SlotReading(slot, believed, tracked, odds, differs=fold(believed) != fold(tracked))
