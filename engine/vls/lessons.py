"""Dialogs made ready to learn from, and varied so that a few of them teach copying."""

import random
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from turnwise.engine.text.lexicon import Lexicon
from turnwise.engine.text.templates import Delexicaliser
from turnwise.engine.text.words import YES_NO, key_of
from turnwise.engine.vls.codec import Codec
from turnwise.engine.vls.tape import Role, Tape, focus_after, matches_of, result_of
from turnwise.storage.records import ActKey, Changes, Dialog, Guess, Slot, State, changes_between

SWAP_SHARE = 0.6  # of a dialog's values, each time that it is seen


@dataclass(frozen=True)
class LessonTurn:
    user: str
    answer: str
    template: str
    changes: Changes | None  # in the order in which they will be written; None if unlabeled
    acts: tuple[ActKey, ...] | None
    result: str = ""  # d, fixed before any swap so that it still agrees with the answer


@dataclass(frozen=True)
class Lesson:
    turns: tuple[LessonTurn, ...]
    lexicon: Lexicon
    teaches_replies: bool

    @classmethod
    def labeled(cls, dialog: Dialog, codec: Codec, delexicaliser: Delexicaliser, *, counted: bool) -> "Lesson":
        """A dialog that the lexicon has `counted` is hidden from it, or every value would look known."""
        turns = []
        state: State = {}
        focus = ""
        for turn in dialog.turns:
            changes = None
            if turn.state is not None:
                known = codec.known_state(turn.state)
                changes, state = changes_between(state, known), known
                focus = focus_after(focus, changes)
            acts = None if turn.acts is None else codec.known_acts(act.key for act in turn.acts)
            template = delexicaliser.template(codec.clip(turn.system))
            result = result_of(matches_of(codec.lexicon, state, focus))
            turns.append(LessonTurn(codec.clip(turn.user), codec.clip(turn.system), template, changes, acts, result))
        # The chat tester's replies are p_θ's own, and would only entrench its mistakes.
        return cls(tuple(turns), codec.lexicon.without(dialog) if counted else codec.lexicon, dialog.origin != "chat")

    @classmethod
    def guessed(cls, dialog: Dialog, guesses: Sequence[Guess], codec: Codec, delexicaliser: Delexicaliser) -> "Lesson":
        turns = (
            LessonTurn(
                turn.user, turn.system, delexicaliser.template(codec.clip(turn.system)), guess.changes, guess.acts
            )
            for turn, guess in zip(dialog.turns, guesses, strict=True)
        )
        return cls(tuple(turns), codec.lexicon, dialog.origin != "chat")

    def tape(self, codec: Codec, role: Role) -> Tape:
        tape = Tape(codec, role, self.lexicon)
        for turn in self.turns:
            grammar = tape.open_turn(turn.user, turn.answer)
            tape.write_changes(grammar, turn.changes, result=turn.result)
            tape.write_acts(grammar, turn.acts)
            tape.write_reply(turn.template, taught=self.teaches_replies)
        return tape

    def varied(self, rng: random.Random) -> "Lesson":
        """Swap values for others, in text and labels alike, and shuffle each turn's changes and acts."""
        swaps = self._draw_swaps(rng)
        turns = []
        for turn in self.turns:
            changes, acts = turn.changes, turn.acts
            if changes is not None:
                shuffled = rng.sample(list(changes.items()), len(changes))
                changes = {slot: self._respell(slot, value, swaps) for slot, value in shuffled}
            if acts is not None:
                acts = tuple(rng.sample(acts, len(acts)))
            user, answer = self._rewrite(turn.user, swaps), self._rewrite(turn.answer, swaps)
            turns.append(replace(turn, user=user, answer=answer, changes=changes, acts=acts))
        return replace(self, turns=tuple(turns))

    def _draw_swaps(self, rng: random.Random) -> dict[str, str]:
        """New values by the old ones' keys: only for values that the text says, and never merging two."""
        holders: dict[str, list[Slot]] = defaultdict(list)
        for turn in self.turns:
            for slot, value in (turn.changes or {}).items():
                holders[key_of(value)].append(slot)
        texts = (text for turn in self.turns for text in (turn.user, turn.answer))
        said = {key_of(mention.value) for text in texts for mention in self.lexicon.mentions(text)}
        # A value that is also a domain's name is a cue to the topic, which a swap would garble.
        fixed = YES_NO | {key_of(slot.domain) for slot in self.lexicon.slots}
        taken = {*said, *holders, *fixed}
        swaps = {}
        for key, slots in holders.items():
            if key in said and key not in fixed and rng.random() < SWAP_SHARE:
                for value in self.lexicon.sample(slots[0], 4, rng):
                    if key_of(value) not in taken and self._is_found(value, slots):
                        swaps[key] = value
                        taken.add(key_of(value))
                        break
        return swaps

    def _is_found(self, value: str, slots: Sequence[Slot]) -> bool:
        found = {mention.slot for mention in self.lexicon.mentions(value) if key_of(mention.value) == key_of(value)}
        return found.issuperset(slots)

    def _respell(self, slot: Slot, value: str, swaps: Mapping[str, str]) -> str:
        new = swaps.get(key_of(value))
        return value if new is None else self.lexicon.spelling(slot, key_of(new)) or new

    def _rewrite(self, text: str, swaps: Mapping[str, str]) -> str:
        """Only outermost mentions are swapped: "north" stays in "North Gate Inn"."""
        pieces, done = [], 0
        mentions = self.lexicon.mentions(text)
        for mention in sorted(mentions, key=lambda m: (m.start, -m.end, key_of(m.value) not in swaps)):
            if mention.start >= done:
                said = text[mention.start : mention.end]
                pieces += [text[done : mention.start], swaps.get(key_of(mention.value), said)]
                done = mention.end
        return "".join([*pieces, text[done:]])
