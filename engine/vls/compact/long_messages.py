"""Reading a long message in windows: its turn becomes several short turns, whose guesses are merged again."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

from turnwise.engine.text.words import key_of
from turnwise.engine.vls.compact.codec import Codec
from turnwise.storage.records import (
    ActKey,
    Dialog,
    Slot,
    State,
    Turn,
    TurnHypotheses,
    apply_changes,
    changes_between,
    fold,
)


def split_for_training(dialog: Dialog, codec: Codec) -> Dialog:
    """Each change of state goes to the first window that has its value, and the acts go to the answer's first."""
    turns: list[Turn] = []
    before: State | None = {}
    for turn in dialog.turns:
        parts, answered = _split(turn, codec)
        if len(parts) > 1:
            if before is not None and turn.state is not None:
                parts = list(_spread_state(parts, answered, before, turn.state, codec))
            parts = [replace(part, acts=turn.acts if at == answered else None) for at, part in enumerate(parts)]
        turns += parts
        before = turn.state
    return replace(dialog, turns=tuple(turns))


def guess_in_windows(
    dialogs: Sequence[Dialog],
    codec: Codec,
    guess: Callable[[list[Dialog]], list[list[TurnHypotheses]]],
    *,
    follow_labels: bool,
) -> list[list[TurnHypotheses]]:
    """A guess for each turn, from what `guess` makes of its windows. Only the last window has the turn's labels."""
    splits = [[_split(turn, codec) for turn in dialog.turns] for dialog in dialogs]
    short = [
        replace(dialog, turns=tuple(part for parts, _ in split for part in parts))
        for dialog, split in zip(dialogs, splits, strict=True)
    ]
    merged: list[list[TurnHypotheses]] = []
    for dialog, split, guesses in zip(dialogs, splits, map(iter, guess(short)), strict=True):
        merged.append([])
        state: State = {}
        for turn, (parts, answered) in zip(dialog.turns, split, strict=True):
            merged[-1].append(whole := _merge(list(islice(guesses, len(parts))), answered, state))
            state = turn.state if follow_labels and turn.state is not None else apply_changes(state, whole.changes)
    return merged


def _split(turn: Turn, codec: Codec) -> tuple[list[Turn], int]:
    """The short turns, and the number of the one in which the answer begins."""
    *said, last = codec.windows(turn.user)
    first, *answered = codec.windows(turn.system)
    if not said and not answered:
        return [turn], 0
    parts = [*(Turn(text, "") for text in said), Turn(last, first), *(Turn("", text) for text in answered)]
    parts[-1] = replace(parts[-1], state=turn.state, acts=turn.acts)
    return parts, len(said)


def _spread_state(parts: Sequence[Turn], default: int, before: State, after: State, codec: Codec) -> Iterator[Turn]:
    def says(text: str, value: str) -> bool:
        mentioned = (key_of(mention.value) for mention in codec.lexicon.mentions(text))
        return bool(value) and (key_of(value) in mentioned or f" {fold(value)}" in f" {fold(text)}")

    changes = changes_between(before, after)
    homes = {
        slot: next((at for at, part in enumerate(parts) if says(f"{part.user} {part.system}", value)), default)
        for slot, value in changes.items()
    }
    for at, part in enumerate(parts):
        yield replace(part, state=apply_changes(before, {s: value for s, value in changes.items() if homes[s] <= at}))


def _merge(guesses: Sequence[TurnHypotheses], answered: int, before: State) -> TurnHypotheses:
    """A later window's value replaces an earlier one's. The acts come from the windows that have the answer."""
    if len(guesses) == 1:
        return guesses[0]
    last = {slot: guess for guess in guesses for slot in guess.changes}
    changes = {s: guess.changes[s] for s, guess in last.items() if fold(guess.changes[s]) != fold(before.get(s, ""))}
    slot_odds: dict[Slot, float] = {slot: last[slot].slot_odds[slot] for slot in changes}
    act_odds: dict[ActKey, float] = {}
    for at, guess in enumerate(guesses):
        slot_odds |= {s: max(odds, slot_odds.get(s, 0.0)) for s, odds in guess.slot_odds.items() if s not in last}
        if at >= answered:
            act_odds |= {act: max(odds, act_odds.get(act, 0.0)) for act, odds in guess.act_odds.items()}
    acts = tuple(dict.fromkeys(act for guess in guesses[answered:] for act in guess.acts))
    return TurnHypotheses(changes, acts, slot_odds, {slot: last[slot].value_odds[slot] for slot in changes}, act_odds)
