"""Writing r: among the words of recalled answers where there are some, and else freely."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import islice

import torch

from turnwise.engine.vls.codec import Codec
from turnwise.engine.vls.decoding import Cursor, Decoding
from turnwise.engine.vls.model import Model
from turnwise.engine.vls.situation import Situation
from turnwise.engine.vls.tokens import END_REPLY, Evidence, Source, Symbol, Token

MAX_REPLY = 120  # tokens
NO_REPEAT = 8  # greedy decoding loops unless a run of this many tokens may come only once
MOST_RECALLED = 100
LEAST_RIVAL = 0.1  # p_θ is not asked about a token with less of the best one's weight
REPEAT_WEIGHT = 0.2

Recalled = tuple[Sequence[Token], float]


class Wording:
    """p_θ's means of writing under one codec, gathered once for any number of replies."""

    @torch.no_grad()
    def __init__(self, model: Model, codec: Codec) -> None:
        self._codec, self._phrasebook = codec, model.phrasebook
        usable = (t for t in model.reply_tokens if not isinstance(t, Symbol) or t.slot in codec.placeholders)
        self._vocabulary = model.network.vocabulary([*usable, END_REPLY])

    def write(self, cursor: Cursor, situation: Situation, watch: Callable[[Sequence[Token]], None]) -> Decoding[None]:
        """Write the reply at the end of the cursor's tape, telling `watch` of its tokens so far before each next."""
        tape, start = cursor.tape, len(cursor.tape.tokens)
        recalled = self._recall(situation)
        while len(written := tape.tokens[start:]) < MAX_REPLY:
            watch(written)
            if recalled:
                token = yield from _among(cursor, recalled)
                recalled = [(rest[1:], weight) for rest, weight in recalled if rest[0] == token]
            else:
                odds = yield from cursor.ask_word(self._vocabulary)
                allowed = (token for token in odds if _may_follow(written, token) and _has_value(token, situation))
                token = next(allowed, END_REPLY)
            if token == END_REPLY:
                return
            tape.say(token)

    def _recall(self, situation: Situation) -> list[Recalled]:
        """Answers that can be filled in here. One that lists many entities suits few turns, and counts for less."""
        recalled: list[Recalled] = []
        for template, weight in islice(self._phrasebook.recall(situation.acts), MOST_RECALLED):
            tokens = self._codec.template(template)
            if all(_has_value(token, situation) for token in tokens):
                placeholders = [token for token in tokens if isinstance(token, Symbol)]
                recalled.append((tokens, weight * REPEAT_WEIGHT ** (len(placeholders) - len(set(placeholders)))))
        return recalled


def _among(cursor: Cursor, recalled: Sequence[Recalled]) -> Decoding[Token]:
    """The next token by the product of p_θ's odds and the weight of the answers that go on with it."""
    weights: dict[Token, float] = defaultdict(float)
    for rest, weight in recalled:
        weights[rest[0]] += weight
    most = max(weights.values())
    rivals = [token for token, weight in weights.items() if weight >= LEAST_RIVAL * most]
    # Equal sources add the same to every logit, so this is the head that `response_loss` trains.
    odds = yield from cursor.ask(dict.fromkeys(rivals, Source.LISTED), Evidence())
    return max(rivals, key=lambda token: weights[token] * odds[token])


def _has_value(token: Token, situation: Situation) -> bool:
    return not (isinstance(token, Symbol) and situation.lacks_entity_for(token.slot))


def _may_follow(written: Sequence[Token], token: Token) -> bool:
    if token == END_REPLY:
        return bool(written)
    run = [*written[1 - NO_REPEAT :], token]
    return len(run) < NO_REPEAT or all(written[at : at + NO_REPEAT] != run for at in range(len(written)))
