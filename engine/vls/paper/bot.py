"""p_θ at work: answering from its own earlier states, acts and responses."""

from collections.abc import Iterator, Sequence

import torch

from turnwise.engine.text.templates import Delexicaliser
from turnwise.engine.vls.exchange import Exchange
from turnwise.engine.vls.paper.decoding import Page, in_step, write_latent, writing
from turnwise.engine.vls.paper.model import PaperModel
from turnwise.engine.vls.paper.objectives import token_losses
from turnwise.engine.vls.paper.sequences import labeled_spans, lay_out
from turnwise.engine.vls.situation import Situation
from turnwise.storage.records import Dialog, Guess
from turnwise.storage.schema import Ontology


class PaperBot:
    def __init__(self, model: PaperModel) -> None:
        self._model = model

    def reply(self, history: Sequence[Exchange], user: str, ontology: Ontology) -> Exchange:
        *_, whole = self.stream(history, user, ontology)
        return whole

    def stream(self, history: Sequence[Exchange], user: str, ontology: Ontology) -> Iterator[Exchange]:
        """The lock is never held across a `yield`, so an abandoned chat blocks nobody."""
        with self._model.lock:
            page = Page(self._model.notation(ontology))
            for exchange in history:
                _recall(page, exchange)
            page.add("u", page.notation.text(user))
            [(guess, _)] = write_latent(self._model, [page])
            situation = _situation(page, user, guess)
        for [written] in writing(self._model, [page], "r"):
            with self._model.lock:
                exchange = situation.exchange(page.notation.read_reply(written.tokens))
            yield exchange

    def converse(self, dialogs: Sequence[Dialog], ontology: Ontology) -> list[list[Exchange]]:
        chats: list[list[Exchange]] = [[] for _ in dialogs]
        with self._model.lock:
            for index, pages in in_step(dialogs, self._model.notation(ontology)):
                places = [page.place() for page in pages.values()]
                for number, page in pages.items():
                    page.add("u", page.notation.text(dialogs[number].turns[index].user))
                decoded = write_latent(self._model, list(pages.values()))
                *_, replies = writing(self._model, list(pages.values()), "r")
                for (number, page), place, (guess, _), r in zip(pages.items(), places, decoded, replies, strict=True):
                    situation = _situation(page, dialogs[number].turns[index].user, guess)
                    chats[number].append(situation.exchange(page.notation.read_reply(r.tokens)))
                    page.rewind(place)  # to go on as a chat would, from the exchange as it was parsed
                    _recall(page, chats[number][-1])
        return chats

    @torch.no_grad()
    def response_loss(self, dialogs: Sequence[Dialog], ontology: Ontology) -> float:
        with self._model.lock:
            notation = self._model.notation(ontology)
            delexicaliser = Delexicaliser(notation.codec.lexicon, self._model.memory.cues)
            layouts = (lay_out(labeled_spans(dialog, notation, delexicaliser), "p", notation) for dialog in dialogs)
            losses = [loss for layout in layouts for loss in token_losses(self._model, layout)[1].tolist()]
        return sum(losses) / max(1, len(losses))


def _recall(page: Page, exchange: Exchange) -> None:
    page.add("u", page.notation.text(exchange.user))
    page.add_latent(page.notation.codec.known_state(exchange.state), exchange.acts)
    page.add("r", page.notation.reply(exchange.template))


def _situation(page: Page, user: str, guess: Guess) -> Situation:
    lexicon = page.notation.codec.lexicon
    return Situation.of(lexicon, user, page.state, guess.acts, focus=page.focus, changed=bool(guess.changes))
