"""q_φ at work: hypotheses for SDM to weigh, and proposals of its own."""

import math
from collections.abc import Sequence
from pathlib import Path

from turnwise.engine.vls.compact.decoding import DecoderState, Decoding, run_all
from turnwise.engine.vls.compact.long_messages import guess_in_windows
from turnwise.engine.vls.compact.model import Model
from turnwise.engine.vls.compact.sequence import SequenceBuilder
from turnwise.storage.records import Act, Dialog, Proposal, Slot, State, TurnHypotheses, apply_changes, changes_between
from turnwise.storage.schema import Ontology


def read_dialog(
    tape: SequenceBuilder, dialog: Dialog, *, follow_labels: bool, templates: Sequence[str] = ()
) -> Decoding[list[TurnHypotheses]]:
    """Decode each turn, then go on from its labels where it has them and `follow_labels` is set, else from the guess.

    p_θ reads a dialog in this way too, when it labels for itself, and then needs the answers' `templates`.
    """
    cursor = DecoderState(tape)
    guesses = []
    for number, turn in enumerate((dialog if follow_labels else dialog.without_labels()).turns):
        grammar = tape.open_turn(turn.user, turn.system)
        guess = yield from cursor.guess(grammar)
        guesses.append(guess)
        changes = (
            guess.changes if turn.state is None else changes_between(tape.state, tape.codec.known_state(turn.state))
        )
        tape.write_changes(grammar, changes)
        tape.write_acts(grammar, guess.acts if turn.acts is None else tape.codec.known_acts(a.key for a in turn.acts))
        tape.write_reply(templates[number] if templates else "")
    return guesses


class Inference:
    def __init__(self, model: Model) -> None:
        self._model = model

    @classmethod
    def load(cls, folder: Path, *, precision: str = "auto") -> "Inference":
        return cls(Model.load(folder, precision=precision))

    def guess(
        self, dialogs: Sequence[Dialog], ontology: Ontology, *, follow_labels: bool = False
    ) -> list[list[TurnHypotheses]]:
        def guess(short: Sequence[Dialog]) -> list[list[TurnHypotheses]]:
            readings = (
                read_dialog(SequenceBuilder(codec, "q"), dialog, follow_labels=follow_labels) for dialog in short
            )
            return run_all(self._model.network, readings)

        with self._model.lock:
            codec = self._model.codec(ontology)
            return guess_in_windows(dialogs, codec, guess, follow_labels=follow_labels)

    def propose(
        self, dialogs: Sequence[Dialog], ontology: Ontology, *, follow_labels: bool = True
    ) -> list[list[Proposal]]:
        """q_φ alone: a proposal for every turn, given the labels before it, or else its own earlier guesses."""
        guesses = self.guess(dialogs, ontology, follow_labels=follow_labels)
        return [as_proposals(*pair, follow_labels=follow_labels) for pair in zip(dialogs, guesses, strict=True)]


def as_proposals(dialog: Dialog, guesses: Sequence[TurnHypotheses], *, follow_labels: bool) -> list[Proposal]:
    proposals = []
    state: State = {}
    trust: dict[Slot, float] = {}  # in the state that is carried over
    for turn, guess in zip(dialog.turns, guesses, strict=True):
        before, state = state, apply_changes(state, guess.changes)
        kept = {slot: 1 - guess.slot_odds.get(slot, 0.0) for slot in (*before, *guess.slot_odds)}
        changed = {slot: guess.slot_odds[slot] * guess.value_odds[slot][value] for slot, value in guess.changes.items()}
        trust = {slot: trust.get(slot, 1.0) * odds for slot, odds in kept.items()} | changed
        proposals.append(
            Proposal(
                state=state,
                acts=tuple(Act(*act) for act in guess.acts),
                model="vls",
                turn_confidence=math.prod(trust.values()),
                slot_confidence={slot: trust[slot] for slot in state},
                act_confidence={act: guess.act_odds[act] for act in guess.acts},
                alternatives={slot: _runners_up(guess, slot) for slot in guess.changes},
            )
        )
        if follow_labels and turn.state is not None:
            state, trust = turn.state, {}
    return proposals


def _runners_up(guess: TurnHypotheses, slot: Slot) -> tuple[tuple[str, float], ...]:
    ranked = sorted(guess.value_odds[slot].items(), key=lambda pair: -pair[1])
    return tuple((value, odds * guess.slot_odds[slot]) for value, odds in ranked if value != guess.changes[slot])
