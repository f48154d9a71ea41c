"""p_θ at work: answering from its own earlier states, acts and responses."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import torch

from turnwise.engine.interfaces import Exchange
from turnwise.engine.text.templates import Delexicaliser
from turnwise.engine.vls.compact.masking import Masker
from turnwise.engine.vls.compact.response_retrieval import WordGraph
from turnwise.engine.vls.compact.shared_wording import shared_memory, shared_phrasebook
from turnwise.engine.vls.compact.situation import Situation
from turnwise.engine.vls.paper.decoding import DecoderState, in_step, write_latent, writing
from turnwise.engine.vls.paper.model import PaperModel
from turnwise.engine.vls.paper.notation import Notation
from turnwise.engine.vls.paper.objectives import token_losses
from turnwise.engine.vls.paper.sequences import labeled_spans, lay_out
from turnwise.storage.records import Dialog, State, TurnHypotheses
from turnwise.storage.schema import Ontology


class PaperBot:
    def __init__(self, model: PaperModel) -> None:
        self._model = model

    def mask(self, dialogs: Iterable[Dialog], ontology: Ontology) -> None:
        with (model := self._model).lock:
            if not model.memory.masked:
                codec, dialogs = model.codec(ontology), list(dialogs)
                masker = Masker(dialogs, codec, model.memory.cues)
                model.phrasebook = shared_phrasebook(masker.dialogs, codec, masker)
                model.memory = shared_memory(model.memory, codec, masker, dialogs)

    def save(self, folder: Path) -> None:
        self._model.save(folder, exact=False)

    def reply(self, history: Sequence[Exchange], user: str, ontology: Ontology) -> Exchange:
        *_, whole = self.stream(history, user, ontology)
        return whole

    def stream(self, history: Sequence[Exchange], user: str, ontology: Ontology) -> Iterator[Exchange]:
        """The lock is never held across a `yield`, so an abandoned chat blocks nobody."""
        with self._model.lock:
            page = DecoderState(self._model.notation(ontology))
            for exchange in history:
                _recall(page, exchange)
            before = page.state
            _open_turn(self._model, page, user)
            [(guess, _)] = write_latent(self._model, [page])
            situation, graph = _situation(page, user, guess, before), self._graph(page.notation)
        for [written] in writing(self._model, [page], "r", graph):
            with self._model.lock:
                exchange = situation.exchange(page.notation.read_reply(written.tokens))
            yield exchange
        if not exchange.template:
            yield situation.exchange(situation.bare_template())

    def converse(self, dialogs: Sequence[Dialog], ontology: Ontology) -> list[list[Exchange]]:
        chats: list[list[Exchange]] = [[] for _ in dialogs]
        with self._model.lock:
            notation = self._model.notation(ontology)
            for index, pages in in_step(dialogs, notation):
                places = [(page.place(), page.state) for page in pages.values()]
                for number, page in pages.items():
                    _open_turn(self._model, page, dialogs[number].turns[index].user)
                decoded = write_latent(self._model, list(pages.values()))
                *_, replies = writing(self._model, list(pages.values()), "r", self._graph(notation))
                turns = zip(pages.items(), places, decoded, replies, strict=True)
                for (number, page), (place, before), (guess, _), r in turns:
                    situation = _situation(page, dialogs[number].turns[index].user, guess, before)
                    chats[number].append(situation.exchange(notation.read_reply(r.tokens) or situation.bare_template()))
                    page.rewind(place)  # to go on as a chat would, from the exchange as it was parsed
                    _recall(page, chats[number][-1])
        return chats

    @torch.no_grad()
    def response_loss(self, dialogs: Sequence[Dialog], ontology: Ontology) -> float:
        with self._model.lock:
            notation = self._model.notation(ontology)
            delexicaliser = Delexicaliser(notation.codec.lexicon, self._model.memory.cues)
            spans = (labeled_spans(dialog, notation, delexicaliser, delexicaliser) for dialog in dialogs)
            layouts = (lay_out(turns, "p", notation) for turns in spans)
            losses = [loss for layout in layouts for loss in token_losses(self._model, layout)[1].tolist()]
        return sum(losses) / max(1, len(losses))

    def _graph(self, notation: Notation) -> WordGraph[int] | None:
        """None for an older export, which has no dialogs to find the shared wording in."""
        if not self._model.memory.masked:
            return None
        return self._model.phrasebook.graph(notation.closed_reply, notation.starts_word)


def _open_turn(model: PaperModel, page: DecoderState, user: str) -> None:
    """Add the user's message. Each window of a long one but the last is a turn of its own, with an empty reply."""
    *earlier, last = page.notation.codec.windows(user)
    page.hear(user)
    for window in earlier:
        page.add("u", page.notation.text(window))
        write_latent(model, [page])
        page.add("r", [])
    page.add("u", page.notation.text(last))


def _recall(page: DecoderState, exchange: Exchange) -> None:
    page.hear(exchange.user)
    page.hear(exchange.reply)
    page.add("u", page.notation.text(page.notation.codec.windows(exchange.user)[-1]))
    page.add_latent(page.notation.codec.known_state(exchange.state), exchange.acts)
    page.add("r", page.notation.reply(exchange.template))


def _situation(page: DecoderState, user: str, guess: TurnHypotheses, before: State) -> Situation:
    lexicon = page.notation.codec.lexicon
    return Situation.of(lexicon, user, page.state, guess.acts, focus=page.focus, changed=page.state != before)
