"""Chatting with the compact preset's p_θ, which answers from its own belief, the tables and its own acts."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import torch

from turnwise.engine.interfaces import Exchange
from turnwise.engine.text.templates import DETAIL, Delexicaliser
from turnwise.engine.vls.common.codec import END_REPLY, Codec, Source, Symbol, Token, placeholder_symbol
from turnwise.engine.vls.common.examples import TrainingExample
from turnwise.engine.vls.common.lookup import Situation
from turnwise.engine.vls.compact.decoding import DecoderState, Decoding, answer_all, run_all
from turnwise.engine.vls.compact.model import CompactModel
from turnwise.engine.vls.compact.objectives import Batch, response_loss
from turnwise.engine.vls.compact.sequences import Evidence, SequenceBuilder, lay_out
from turnwise.storage.records import Dialog, changes_between
from turnwise.storage.schema import Ontology

MAX_REPLY = 120  # tokens
NO_REPEAT = 8  # greedy decoding loops unless a run of this many tokens may come only once
MOST_RETRIEVED = 100
LEAST_RIVAL = 0.1  # p_θ is not asked about a token with less of the best one's weight
FLAW_WEIGHT = 0.2
KEPT_CHATS = 8  # whose key-value caches wait for their next turn, at up to 40 MB each

Retrieved = tuple[Sequence[Token], float]


class ResponseDecoder:
    """Decodes r, choosing among the words of retrieved replies."""

    def __init__(self, model: CompactModel, codec: Codec) -> None:
        self._model, self._codec, self._responses = model, codec, model.responses

    def write(
        self, decoder: DecoderState, situation: Situation, watch: Callable[[Sequence[Token]], None]
    ) -> Decoding[None]:
        """Write the reply at the end of the decoder's sequence. `watch` gets its tokens so far, before each choice."""
        sequence, start = decoder.sequence, len(decoder.sequence.tokens)
        retrieved = self._retrieve(situation)
        while len(written := sequence.tokens[start:]) < MAX_REPLY:
            watch(written)
            if retrieved:
                token = yield from _among(decoder, retrieved)
                retrieved = [(rest[1:], weight) for rest, weight in retrieved if rest[0] == token]
            else:
                following = (token for token in self._following(written) if _may_follow(written, token))
                allowed = [token for token in following if _has_value(token, situation)] or [END_REPLY]
                probs = yield from decoder.ask(dict.fromkeys(allowed, Source.LISTED), Evidence())
                token = max(probs, key=probs.__getitem__)
            if token == END_REPLY:
                return
            sequence.say(token)

    def _following(self, written: Sequence[Token]) -> list[Token]:
        if not self._model.stats.masked:  # an export of release 0.2, which has no dialogs to be masked by
            known = self._model.reply_tokens
            return [END_REPLY, *(t for t in known if not isinstance(t, Symbol) or t.slot in self._codec.placeholders)]
        return self._responses.graph(self._codec.template, self._starts_word).after(written)

    def _starts_word(self, token: Token) -> bool:
        return isinstance(token, Symbol) or self._codec.starts_word(token)

    def _retrieve(self, situation: Situation) -> list[Retrieved]:
        """Answers that can be filled in here. One that lists many entities, or has a masked detail, counts for less."""
        retrieved: list[Retrieved] = []
        for template, weight in islice(self._responses.retrieve(situation.acts), MOST_RETRIEVED):
            tokens = self._codec.template(template)
            if all(_has_value(token, situation) for token in tokens):
                placeholders = [token for token in tokens if isinstance(token, Symbol)]
                flaws = len(placeholders) - len(set(placeholders) - {placeholder_symbol(DETAIL)})
                retrieved.append((tokens, weight * FLAW_WEIGHT**flaws))
        return retrieved


def _among(decoder: DecoderState, retrieved: Sequence[Retrieved]) -> Decoding[Token]:
    """The next token by the product of p_θ's probability and the weight of the answers that go on with it."""
    weights: dict[Token, float] = defaultdict(float)
    for rest, weight in retrieved:
        weights[rest[0]] += weight
    most = max(weights.values())
    rivals = [token for token, weight in weights.items() if weight >= LEAST_RIVAL * most]
    # Equal sources add the same to every logit, so this is the head that `response_loss` trains.
    probs = yield from decoder.ask(dict.fromkeys(rivals, Source.LISTED), Evidence())
    return max(rivals, key=lambda token: weights[token] * probs[token])


def _has_value(token: Token, situation: Situation) -> bool:
    return not (isinstance(token, Symbol) and situation.lacks_entity_for(token.slot))


def _may_follow(written: Sequence[Token], token: Token) -> bool:
    if token == END_REPLY:
        return bool(written)
    run = [*written[1 - NO_REPEAT :], token]
    return len(run) < NO_REPEAT or all(written[at : at + NO_REPEAT] != run for at in range(len(written)))


class CompactBot:
    """The compact preset's `GenerativeModel`. Thread-safe."""

    def __init__(self, model: CompactModel) -> None:
        self._model = model
        self._waiting: deque[tuple[tuple[Exchange, ...], DecoderState]] = deque(maxlen=KEPT_CHATS)

    def mask(self, dialogs: Iterable[Dialog], ontology: Ontology) -> None:
        self._model.mask(dialogs, ontology)

    def save(self, folder: Path) -> None:
        self._model.save(folder)

    def reply(self, history: Sequence[Exchange], user: str, ontology: Ontology) -> Exchange:
        [whole] = self._respond(history, user, ontology, drafting=False)
        return whole

    def stream(self, history: Sequence[Exchange], user: str, ontology: Ontology) -> Iterator[Exchange]:
        return self._respond(history, user, ontology, drafting=True)

    def converse(self, dialogs: Sequence[Dialog], ontology: Ontology) -> list[list[Exchange]]:
        def talk(dialog: Dialog) -> Decoding[list[Exchange]]:
            decoder, exchanges = DecoderState(SequenceBuilder(codec, "p")), []
            for turn in dialog.turns:
                exchanges.append((yield from _answer(decoder, turn.user, response_decoder)))
                if len(codec.windows(turn.user)) > 1:
                    decoder = _read(exchanges, codec)
            return exchanges

        with self._model.lock:
            codec = self._model.codec(ontology)
            response_decoder = ResponseDecoder(self._model, codec)
            return run_all(self._model.network, map(talk, dialogs))

    @torch.no_grad()
    def response_loss(self, dialogs: Sequence[Dialog], ontology: Ontology) -> float:
        with self._model.lock:
            codec = self._model.codec(ontology)
            delexicaliser = Delexicaliser(codec.lexicon, self._model.stats.cues)
            total, tokens = 0.0, 0
            for dialog in dialogs:
                example = TrainingExample.labeled(dialog, codec, delexicaliser, counted=False)
                sequence = lay_out(example.excerpt(codec), codec, "p")
                batch = Batch([sequence])
                loss = response_loss(self._model, batch, batch.hidden(self._model.network))
                total += loss.item() * len(sequence.reply_positions)
                tokens += len(sequence.reply_positions)
            return total / max(1, tokens)

    def _respond(
        self, history: Sequence[Exchange], user: str, ontology: Ontology, *, drafting: bool
    ) -> Iterator[Exchange]:
        """The lock is held for one choice at a time, so chats take turns and an abandoned one blocks nobody."""
        drafts: list[Exchange] = []
        with self._model.lock:
            codec = self._model.codec(ontology)
            decoder = self._resume(tuple(history), codec)
            decoding = _answer(decoder, user, ResponseDecoder(self._model, codec), drafts.append if drafting else None)
        probs = None
        while True:
            with self._model.lock:
                try:
                    request = next(decoding) if probs is None else decoding.send(probs)
                except StopIteration as stop:
                    whole: Exchange = stop.value
                    if len(codec.windows(user)) == 1:
                        self._waiting.append(((*history, whole), decoder))
                    break
            yield from drafts
            drafts.clear()
            with self._model.lock:
                [probs] = answer_all(self._model.network, [request])
        yield from (*drafts, whole)

    def _resume(self, history: tuple[Exchange, ...], codec: Codec) -> DecoderState:
        """Take the kept decoder that ended this very history, or else make one that reads it anew."""
        for kept in self._waiting:
            if kept[0] == history and kept[1].sequence.codec is codec:
                self._waiting.remove(kept)
                return kept[1]
        return _read(history, codec)


def _read(history: Sequence[Exchange], codec: Codec) -> DecoderState:
    """A decoder that has read the chat. Exchanges hold their states, so of a long message the last window will do."""
    sequence = SequenceBuilder(codec, "p")
    for exchange in history:
        grammar = sequence.open_turn(codec.windows(exchange.user)[-1], exchange.reply)
        sequence.write_changes(grammar, changes_between(sequence.state, codec.known_state(exchange.state)))
        sequence.write_acts(grammar, codec.known_acts(exchange.acts))
        sequence.write_reply(exchange.template)
    return DecoderState(sequence)


def _answer(
    decoder: DecoderState, user: str, response_decoder: ResponseDecoder, watch: Callable[[Exchange], None] | None = None
) -> Decoding[Exchange]:
    """Answer one turn. If the message fits one window, the sequence ends as reading the exchange anew would end it."""
    sequence = decoder.sequence
    before, windows = sequence.state, sequence.codec.windows(user)
    for number, window in enumerate(windows, 1):
        grammar = sequence.open_turn(window, "")
        hypothesis = yield from decoder.decode_latent(grammar)
        sequence.write_changes(grammar, changes_between(sequence.state, sequence.after(hypothesis.changes)[0]))
        sequence.write_acts(grammar, hypothesis.acts if number == len(windows) else None)
        if number < len(windows):
            sequence.write_reply("")
    situation = Situation.of(
        sequence.lexicon, user, sequence.state, hypothesis.acts, focus=sequence.focus, changed=sequence.state != before
    )

    def saying(tokens: Sequence[Token]) -> Exchange:
        return situation.exchange(sequence.codec.template_text(tokens))

    start = len(sequence.tokens)
    yield from response_decoder.write(decoder, situation, lambda tokens: watch(saying(tokens)) if watch else None)
    exchange = situation.exchange(sequence.codec.template_text(sequence.tokens[start:]) or situation.bare_template())
    sequence.rewind(start)
    sequence.write_reply(exchange.template)
    sequence.set_answer(exchange.reply)
    return exchange
