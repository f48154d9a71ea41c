"""Writing r: among the words of recalled answers where there are some, and else along the phrasebook's word graph."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import islice

from turnwise.engine.text.templates import DETAIL
from turnwise.engine.vls.codec import Codec
from turnwise.engine.vls.decoding import Cursor, Decoding
from turnwise.engine.vls.model import Model
from turnwise.engine.vls.situation import Situation
from turnwise.engine.vls.tokens import END_REPLY, Evidence, Source, Symbol, Token, placeholder_symbol

MAX_REPLY = 120  # tokens
NO_REPEAT = 8  # greedy decoding loops unless a run of this many tokens may come only once
MOST_RECALLED = 100
LEAST_RIVAL = 0.1  # p_θ is not asked about a token with less of the best one's weight
FLAW_WEIGHT = 0.2

Recalled = tuple[Sequence[Token], float]


class Wording:
    """p_θ's means of writing under one codec, gathered once for any number of replies."""

    def __init__(self, model: Model, codec: Codec) -> None:
        self._model, self._codec, self._phrasebook = model, codec, model.phrasebook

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
                following = (token for token in self._following(written) if _may_follow(written, token))
                allowed = [token for token in following if _has_value(token, situation)] or [END_REPLY]
                odds = yield from cursor.ask(dict.fromkeys(allowed, Source.LISTED), Evidence())
                token = max(odds, key=odds.__getitem__)
            if token == END_REPLY:
                return
            tape.say(token)

    def _following(self, written: Sequence[Token]) -> list[Token]:
        if not self._model.memory.masked:  # an older export, which has no dialogs to find the shared wording in
            known = self._model.reply_tokens
            return [END_REPLY, *(t for t in known if not isinstance(t, Symbol) or t.slot in self._codec.placeholders)]
        return self._phrasebook.graph(self._codec.template, self._starts_word).after(written)

    def _starts_word(self, token: Token) -> bool:
        return isinstance(token, Symbol) or self._codec.starts_word(token)

    def _recall(self, situation: Situation) -> list[Recalled]:
        """Answers that can be filled in here. One that lists many entities, or has a masked detail, counts for less."""
        recalled: list[Recalled] = []
        for template, weight in islice(self._phrasebook.recall(situation.acts), MOST_RECALLED):
            tokens = self._codec.template(template)
            if all(_has_value(token, situation) for token in tokens):
                placeholders = [token for token in tokens if isinstance(token, Symbol)]
                flaws = len(placeholders) - len(set(placeholders) - {placeholder_symbol(DETAIL)})
                recalled.append((tokens, weight * FLAW_WEIGHT**flaws))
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
