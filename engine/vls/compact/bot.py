"""p_θ at work: answering in a chat, from its own belief, the tables and its own acts."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import torch

from turnwise.engine.interfaces import Exchange
from turnwise.engine.text.templates import DETAIL, Delexicaliser
from turnwise.engine.vls.compact.codec import Codec
from turnwise.engine.vls.compact.decoding import DecoderState, Decoding, answer_all, run_all
from turnwise.engine.vls.compact.examples import TrainingExample
from turnwise.engine.vls.compact.masking import Masker
from turnwise.engine.vls.compact.model import Model
from turnwise.engine.vls.compact.objectives import Batch, response_loss
from turnwise.engine.vls.compact.sequence import SequenceBuilder
from turnwise.engine.vls.compact.shared_wording import PHRASEBOOK_DIALOGS, shared_memory, shared_phrasebook
from turnwise.engine.vls.compact.situation import Situation
from turnwise.engine.vls.compact.tokens import END_REPLY, Evidence, Source, Symbol, Token, placeholder_symbol
from turnwise.storage.records import Dialog, changes_between
from turnwise.storage.schema import Ontology

MAX_REPLY = 120  # tokens
NO_REPEAT = 8  # greedy decoding loops unless a run of this many tokens may come only once
MOST_RECALLED = 100
LEAST_RIVAL = 0.1  # p_θ is not asked about a token with less of the best one's weight
FLAW_WEIGHT = 0.2

Recalled = tuple[Sequence[Token], float]


class ResponseDecoder:
    """p_θ's means of writing under one codec, gathered once for any number of replies."""

    def __init__(self, model: Model, codec: Codec) -> None:
        self._model, self._codec, self._phrasebook = model, codec, model.phrasebook

    def write(
        self, cursor: DecoderState, situation: Situation, watch: Callable[[Sequence[Token]], None]
    ) -> Decoding[None]:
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


def _among(cursor: DecoderState, recalled: Sequence[Recalled]) -> Decoding[Token]:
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


KEPT_CHATS = 8  # whose key-value caches wait for their next turn, at up to 40 MB each


class Bot:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._waiting: deque[tuple[tuple[Exchange, ...], DecoderState]] = deque(maxlen=KEPT_CHATS)

    @classmethod
    def load(cls, folder: Path, *, precision: str = "auto") -> "Bot":
        return cls(Model.load(folder, precision=precision))

    def mask(self, dialogs: Iterable[Dialog], ontology: Ontology) -> None:
        with (model := self._model).lock:
            if not model.memory.masked:
                codec, dialogs = model.codec(ontology), list(dialogs)
                masker = Masker(dialogs, codec, model.memory.cues)
                model.phrasebook = shared_phrasebook(dialogs[:PHRASEBOOK_DIALOGS], codec, masker)
                model.reply_tokens = {token: None for _, text in model.phrasebook for token in codec.template(text)}
                model.memory = shared_memory(model.memory, codec, masker, dialogs)

    def save(self, folder: Path) -> None:
        self._model.save(folder)

    def reply(self, history: Sequence[Exchange], user: str, ontology: Ontology) -> Exchange:
        [whole] = self._respond(history, user, ontology, drafting=False)
        return whole

    def stream(self, history: Sequence[Exchange], user: str, ontology: Ontology) -> Iterator[Exchange]:
        return self._respond(history, user, ontology, drafting=True)

    def converse(self, dialogs: Sequence[Dialog], ontology: Ontology) -> list[list[Exchange]]:
        def talk(dialog: Dialog) -> Decoding[list[Exchange]]:
            cursor, exchanges = DecoderState(SequenceBuilder(codec, "p")), []
            for turn in dialog.turns:
                exchanges.append((yield from _answer(cursor, turn.user, wording)))
                if len(codec.windows(turn.user)) > 1:
                    cursor = _read(exchanges, codec)
            return exchanges

        with self._model.lock:
            codec = self._model.codec(ontology)
            wording = ResponseDecoder(self._model, codec)
            return run_all(self._model.network, map(talk, dialogs))

    @torch.no_grad()
    def response_loss(self, dialogs: Sequence[Dialog], ontology: Ontology) -> float:
        with self._model.lock:
            codec = self._model.codec(ontology)
            delexicaliser = Delexicaliser(codec.lexicon, self._model.memory.cues)
            total, tokens = 0.0, 0
            for dialog in dialogs:
                tape = (
                    TrainingExample.labeled(dialog, codec, delexicaliser, counted=False).excerpt(codec).tape(codec, "p")
                )
                batch = Batch([tape])
                loss = response_loss(self._model, batch, batch.hidden(self._model.network))
                total += loss.item() * len(tape.reply_positions)
                tokens += len(tape.reply_positions)
            return total / max(1, tokens)

    def _respond(
        self, history: Sequence[Exchange], user: str, ontology: Ontology, *, drafting: bool
    ) -> Iterator[Exchange]:
        """The lock is held for one choice at a time, so chats take turns and an abandoned one blocks nobody."""
        drafts: list[Exchange] = []
        with self._model.lock:
            codec = self._model.codec(ontology)
            cursor = self._resume(tuple(history), codec)
            decoding = _answer(cursor, user, ResponseDecoder(self._model, codec), drafts.append if drafting else None)
        odds = None
        while True:
            with self._model.lock:
                try:
                    question = next(decoding) if odds is None else decoding.send(odds)
                except StopIteration as stop:
                    whole: Exchange = stop.value
                    if len(codec.windows(user)) == 1:
                        self._waiting.append(((*history, whole), cursor))
                    break
            yield from drafts
            drafts.clear()
            with self._model.lock:
                [odds] = answer_all(self._model.network, [question])
        yield from (*drafts, whole)

    def _resume(self, history: tuple[Exchange, ...], codec: Codec) -> DecoderState:
        """The cursor that ended this very history, which its taker has alone. Or else one that reads it anew."""
        for kept in self._waiting:
            if kept[0] == history and kept[1].tape.codec is codec:
                self._waiting.remove(kept)
                return kept[1]
        return _read(history, codec)


def _read(history: Sequence[Exchange], codec: Codec) -> DecoderState:
    """The exchanges hold their states, so of a long message the last window will do."""
    tape = SequenceBuilder(codec, "p")
    for exchange in history:
        grammar = tape.open_turn(codec.windows(exchange.user)[-1], exchange.reply)
        tape.write_changes(grammar, changes_between(tape.state, codec.known_state(exchange.state)))
        tape.write_acts(grammar, codec.known_acts(exchange.acts))
        tape.write_reply(exchange.template)
    return DecoderState(tape)


def _answer(
    cursor: DecoderState, user: str, wording: ResponseDecoder, watch: Callable[[Exchange], None] | None = None
) -> Decoding[Exchange]:
    """One turn. If the message fits one window, the tape is left as reading the exchange anew would leave it."""
    tape = cursor.tape
    before, windows = tape.state, tape.codec.windows(user)
    for number, window in enumerate(windows, 1):
        grammar = tape.open_turn(window, "")
        guess = yield from cursor.guess(grammar)
        tape.write_changes(grammar, changes_between(tape.state, tape.after(guess.changes)[0]))
        tape.write_acts(grammar, guess.acts if number == len(windows) else None)
        if number < len(windows):
            tape.write_reply("")
    situation = Situation.of(tape.lexicon, user, tape.state, guess.acts, focus=tape.focus, changed=tape.state != before)

    def saying(tokens: Sequence[Token]) -> Exchange:
        return situation.exchange(tape.codec.template_text(tokens))

    start = len(tape.tokens)
    yield from wording.write(cursor, situation, lambda tokens: watch(saying(tokens)) if watch else None)
    exchange = situation.exchange(tape.codec.template_text(tape.tokens[start:]) or situation.bare_template())
    tape.rewind(start)
    tape.write_reply(exchange.template)
    tape.heard(exchange.reply)
    return exchange
