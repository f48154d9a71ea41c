"""The paper's training sequences: whole dialogs, each span between its delimiters, cut from the front.

p_θ reads  u b d a r  each turn, and learns b, a and r
q_φ reads  u r b d a  each turn, and learns b and a

d comes from the tables, and an opening delimiter is forced, so neither has a loss or a KL.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from turnwise.engine.text.templates import Delexicaliser
from turnwise.engine.vls.compact.examples import TrainingExample
from turnwise.engine.vls.learner import Role
from turnwise.engine.vls.paper.notation import Kind, Notation
from turnwise.storage.records import Dialog, State, apply_changes

ORDER: Mapping[Role, tuple[Kind, ...]] = {"p": ("u", "b", "d", "a", "r"), "q": ("u", "r", "b", "d", "a")}
LEARNED: Mapping[Role, tuple[Kind, ...]] = {"p": ("b", "a", "r"), "q": ("b", "a")}


@dataclass(frozen=True)
class Spans:
    """One turn's tokens, without delimiters."""

    tokens: Mapping[Kind, list[int]]
    untaught: frozenset[Kind] = frozenset()  # there to be read, but no target
    masked_reply: list[int] | None = None  # p_θ's r, where it differs from q_φ's


@dataclass(frozen=True)
class Layout:
    """A dialog as one model reads it, and the positions of its targets."""

    tokens: list[int]
    latent: list[int]
    response: list[int]


def labeled_spans(
    dialog: Dialog, notation: Notation, delexicaliser: Delexicaliser, masker: Delexicaliser
) -> list[Spans]:
    """q_φ's r comes from `delexicaliser`, and p_θ's from `masker`."""
    turns = []
    state: State = {}
    for turn in TrainingExample.labeled(dialog, notation.codec, masker, counted=False).turns:
        state = apply_changes(state, turn.changes)
        tokens: dict[Kind, list[int]] = {
            "u": notation.text(turn.user),
            "b": notation.belief(state),
            "d": notation.result(turn.result),
            "a": notation.acts(turn.acts or ()),
            "r": notation.reply(delexicaliser.template(turn.answer)),
        }
        taught: dict[Kind, bool] = {"b": turn.teaches_state, "a": turn.acts is not None, "r": turn.teaches_reply}
        untaught = frozenset(kind for kind in taught if not taught[kind])
        turns.append(Spans(tokens, untaught, notation.reply(turn.template)))
    return turns


def lay_out(turns: Iterable[Spans], role: Role, notation: Notation) -> Layout:
    tokens: list[int] = []
    latent: list[int] = []
    response: list[int] = []
    for turn in turns:
        for kind in ORDER[role]:
            opening, closing = notation.delimiters(kind)
            start = len(tokens) + 1
            masked = turn.masked_reply if (role, kind) == ("p", "r") else None
            tokens += [opening, *(turn.tokens[kind] if masked is None else masked), closing]
            if kind in LEARNED[role] and kind not in turn.untaught:
                (response if kind == "r" else latent).extend(range(start, len(tokens)))
    cut = max(0, len(tokens) - notation.codec.window)
    return Layout(tokens[cut:], [at - cut for at in latent if at > cut], [at - cut for at in response if at > cut])
