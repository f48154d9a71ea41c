"""The paper's training sequences: whole dialogs, each span between its delimiters, cut from the front.

p_θ reads  u b d a r  each turn, and learns b, a and r
q_φ reads  u r b d a  each turn, and learns b and a

d comes from the tables, and an opening delimiter is forced, so neither has a loss or a KL.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from turnwise.engine.text.templates import Delexicaliser
from turnwise.engine.vls.learner import Role
from turnwise.engine.vls.lessons import Lesson
from turnwise.engine.vls.paper.notation import Kind, Notation
from turnwise.storage.records import Dialog, State, apply_changes

ORDER: Mapping[Role, tuple[Kind, ...]] = {"p": ("u", "b", "d", "a", "r"), "q": ("u", "r", "b", "d", "a")}
LEARNED: Mapping[Role, tuple[Kind, ...]] = {"p": ("b", "a", "r"), "q": ("b", "a")}


@dataclass(frozen=True)
class Spans:
    """One turn's tokens, without delimiters."""

    tokens: Mapping[Kind, list[int]]
    untaught: frozenset[Kind] = frozenset()  # there to be read, but no target


@dataclass(frozen=True)
class Layout:
    """A dialog as one model reads it, and the positions of its targets."""

    tokens: list[int]
    latent: list[int]
    response: list[int]


def labeled_spans(dialog: Dialog, notation: Notation, delexicaliser: Delexicaliser) -> list[Spans]:
    turns = []
    state: State = {}
    for turn in Lesson.labeled(dialog, notation.codec, delexicaliser, counted=False).turns:
        state = apply_changes(state, turn.changes)
        tokens: dict[Kind, list[int]] = {
            "u": notation.text(turn.user),
            "b": notation.belief(state),
            "d": notation.result(turn.result),
            "a": notation.acts(turn.acts or ()),
            "r": notation.reply(turn.template),
        }
        taught: dict[Kind, bool] = {"b": turn.teaches_state, "a": turn.acts is not None, "r": turn.teaches_reply}
        turns.append(Spans(tokens, frozenset(kind for kind in taught if not taught[kind])))
    return turns


def lay_out(turns: Iterable[Spans], role: Role, notation: Notation) -> Layout:
    tokens: list[int] = []
    latent: list[int] = []
    response: list[int] = []
    for turn in turns:
        for kind in ORDER[role]:
            opening, closing = notation.delimiters(kind)
            start = len(tokens) + 1
            tokens += [opening, *turn.tokens[kind], closing]
            if kind in LEARNED[role] and kind not in turn.untaught:
                (response if kind == "r" else latent).extend(range(start, len(tokens)))
    cut = max(0, len(tokens) - notation.codec.window)
    return Layout(tokens[cut:], [at - cut for at in latent if at > cut], [at - cut for at in response if at > cut])
