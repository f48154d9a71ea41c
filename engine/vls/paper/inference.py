"""q_φ at work, and either model sampling h for dialogs that have no labels."""

from collections.abc import Sequence

from turnwise.engine.text.templates import Delexicaliser
from turnwise.engine.vls.compact.inference import as_proposals
from turnwise.engine.vls.compact.long_messages import guess_in_windows
from turnwise.engine.vls.learner import Role
from turnwise.engine.vls.paper.decoding import in_step, write_latent
from turnwise.engine.vls.paper.model import PaperModel
from turnwise.engine.vls.paper.notation import Kind
from turnwise.engine.vls.paper.sequences import Spans
from turnwise.storage.records import Dialog, Proposal, TurnHypotheses
from turnwise.storage.schema import Ontology


def read_dialogs(
    model: PaperModel,
    role: Role,
    dialogs: Sequence[Dialog],
    ontology: Ontology,
    *,
    follow_labels: bool,
    masker: Delexicaliser | None = None,
) -> list[list[tuple[TurnHypotheses, Spans]]]:
    """Decode each turn, then go on from its labels where it has them and `follow_labels` is set, else as decoded.

    Spans that p_θ is to learn from need a `masker`.
    """
    notation = model.notation(ontology)
    delexicaliser = Delexicaliser(notation.codec.lexicon, model.memory.cues)
    read: list[list[tuple[TurnHypotheses, Spans]]] = [[] for _ in dialogs]
    masked = [list(map(notation.reply, masker.templates(dialog))) for dialog in dialogs] if masker else None
    for index, pages in in_step(dialogs, notation):
        opened = []
        for number, page in pages.items():
            turn = dialogs[number].turns[index]
            template = delexicaliser.template(notation.codec.clip(turn.system))
            said: dict[Kind, list[int]] = {"u": notation.text(turn.user), "r": notation.reply(template)}
            page.add("u", said["u"])
            page.hear(turn.user)
            if role == "q":
                page.hear(turn.system)
                page.add("r", said["r"])
            opened.append((number, page, turn, said, page.place()))
        decoded = write_latent(model, list(pages.values()))
        for (number, page, turn, said, place), (guess, latent) in zip(opened, decoded, strict=True):
            reply = masked[number][index] if masked else said["r"]
            read[number].append((guess, Spans(said | latent, masked_reply=reply)))
            if follow_labels and (turn.state is not None or turn.acts is not None):
                state = page.state if turn.state is None else notation.codec.known_state(turn.state)
                page.rewind(place)
                page.add_latent(state, guess.acts if turn.acts is None else [act.key for act in turn.acts])
            if role == "p":
                page.hear(turn.system)
                page.add("r", reply)
    return read


class PaperInference:
    def __init__(self, model: PaperModel) -> None:
        self._model = model

    def guess(
        self, dialogs: Sequence[Dialog], ontology: Ontology, *, follow_labels: bool = False
    ) -> list[list[TurnHypotheses]]:
        def guess(short: Sequence[Dialog]) -> list[list[TurnHypotheses]]:
            read = read_dialogs(self._model, "q", short, ontology, follow_labels=follow_labels)
            return [[guess for guess, _ in turns] for turns in read]

        with self._model.lock:
            return guess_in_windows(dialogs, self._model.notation(ontology).codec, guess, follow_labels=follow_labels)

    def propose(
        self, dialogs: Sequence[Dialog], ontology: Ontology, *, follow_labels: bool = True
    ) -> list[list[Proposal]]:
        guesses = self.guess(dialogs, ontology, follow_labels=follow_labels)
        return [as_proposals(*pair, follow_labels=follow_labels) for pair in zip(dialogs, guesses, strict=True)]
