"""p_θ at work: answering in a chat, from its own belief, the tables and its own acts."""

from collections.abc import Sequence
from pathlib import Path

import torch

from turnwise.engine.text.templates import Delexicaliser, fill
from turnwise.engine.vls.decoding import Cursor, Decoding, run_all
from turnwise.engine.vls.exchange import Exchange
from turnwise.engine.vls.lessons import Lesson
from turnwise.engine.vls.model import Model
from turnwise.engine.vls.objectives import Batch, response_loss
from turnwise.engine.vls.tape import Tape, matches_of
from turnwise.engine.vls.tokens import END_REPLY, Evidence, Source, Symbol, Token
from turnwise.storage.records import Dialog, changes_between
from turnwise.storage.schema import Ontology

MAX_REPLY = 120  # tokens
SHOWN_ENTITIES = 5
NO_REPEAT = 8  # greedy decoding loops unless a run of this many tokens may come only once


class Bot:
    def __init__(self, model: Model) -> None:
        self._model = model

    @classmethod
    def load(cls, folder: Path, *, precision: str = "auto") -> "Bot":
        return cls(Model.load(folder, precision=precision))

    def reply(self, history: Sequence[Exchange], user: str, ontology: Ontology) -> Exchange:
        """Keeps nothing between calls, so any number of chats can share one bot."""
        with self._model.lock:
            tape = Tape(self._model.codec(ontology), "p")
            for exchange in history:
                grammar = tape.open_turn(exchange.user, exchange.reply)
                tape.write_changes(grammar, changes_between(tape.state, tape.codec.known_state(exchange.state)))
                tape.write_acts(grammar, tape.codec.known_acts(exchange.acts))
                tape.write_reply(exchange.template)
            return run_all(self._model.network, [self._answer(tape, user)])[0]

    @torch.no_grad()
    def response_loss(self, dialogs: Sequence[Dialog], ontology: Ontology) -> float:
        """−log p_θ(r | ≺) per token of the answers, given the dialogs' labels."""
        with self._model.lock:
            codec = self._model.codec(ontology)
            delexicaliser = Delexicaliser(codec.lexicon, self._model.memory.cues)
            total, tokens = 0.0, 0
            for dialog in dialogs:
                tape = Lesson.labeled(dialog, codec, delexicaliser, counted=False).excerpt(codec).tape(codec, "p")
                batch = Batch([tape])
                loss = response_loss(self._model, batch, batch.hidden(self._model.network))
                total += loss.item() * len(tape.reply_positions)
                tokens += len(tape.reply_positions)
            return total / max(1, tokens)

    def _answer(self, tape: Tape, user: str) -> Decoding[Exchange]:
        cursor = Cursor(tape)
        grammar = tape.open_turn(user, "")
        guess = yield from cursor.guess(grammar)
        tape.write_changes(grammar, guess.changes)
        tape.write_acts(grammar, guess.acts)
        template = tape.codec.template_text((yield from self._write_reply(cursor)))
        # "What is its phone number?" changes no state, but the acts still say which table is meant.
        tabled = [act.domain for act in guess.acts if act.domain in tape.lexicon.ontology.tables]
        domain = tabled[0] if tabled and not guess.changes and tape.focus not in tabled else tape.focus
        matches = matches_of(tape.lexicon, tape.state, domain)
        return Exchange(
            user=user,
            reply=fill(template, tape.lexicon, tape.state, domain, matches),
            template=template,
            state=tape.state,
            domain=domain,
            matches=None if matches is None else len(matches),
            entities=tuple((matches or ())[:SHOWN_ENTITIES]),
            acts=guess.acts,
        )

    def _write_reply(self, cursor: Cursor) -> Decoding[list[Token]]:
        placeholders = cursor.tape.codec.placeholders
        usable = [t for t in self._model.reply_tokens if not isinstance(t, Symbol) or t.slot in placeholders]
        written: list[Token] = []
        while len(written) < MAX_REPLY:
            tail = written[1 - NO_REPEAT :]
            repeats = {t for at, t in enumerate(written) if at >= len(tail) and written[at - len(tail) : at] == tail}
            options = [token for token in usable if token not in repeats]
            # Equal sources add the same to every logit, so this is the head that `response_loss` trains.
            odds = yield from cursor.ask(
                dict.fromkeys([*options, END_REPLY] if written or not options else options, Source.LISTED), Evidence()
            )
            token = max(odds, key=odds.__getitem__)
            if token == END_REPLY:
                break
            written.append(token)
            cursor.tape.append([token])
        return written
