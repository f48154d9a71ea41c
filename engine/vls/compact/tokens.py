"""What the models read and write: the backbone's word pieces, and symbols for slots, acts and markers.

A symbol is one token whose vectors are sums over its parts. (hotel, request, area) shares what is learned
about "hotel", "request" and "area", so a rare act learns from its neighbours and a new one starts from them.
"""

from collections.abc import Mapping
from enum import IntEnum
from functools import cache
from typing import NamedTuple

from turnwise.storage.records import ActKey, Slot


class Symbol(NamedTuple):
    kind: str
    domain: str = ""
    act: str = ""
    slot: str = ""


Token = int | Symbol
# Parts whose mean vector is added to a token's: what the tables and the lexicon know of it.
Tag = tuple[str, ...]

START = Symbol("start")
ANSWER = Symbol("answer")
STATE = Symbol("state")
END_VALUE = Symbol("end value")
END_STATE = Symbol("end state")
END_ACTS = Symbol("end acts")
END_REPLY = Symbol("end reply")
MARKERS = (START, ANSWER, STATE, END_VALUE, END_STATE, END_ACTS, END_REPLY)


class Source(IntEnum):
    """Why a token may come next. The models learn how far to trust each; of several, the lowest counts."""

    USER = 1  # the user has just said it
    NEAR = 2  # … or something like it
    OFFERED = 3  # the system said it last turn
    EARLIER = 4  # the user said it before
    OFFERED_EARLIER = 5
    LISTED = 6  # always possible
    SPAN = 7  # any run of recent words, for a slot that takes unknown values
    ANSWER = 8  # only this turn's answer says it, which p_θ has yet to write and must not see


Options = Mapping[Token, Source]


class Anchor(NamedTuple):
    """A mention in the user's message that speaks for writing `token`, if the words around it suit `slot`."""

    token: Token
    slot: Symbol
    position: int  # of its last piece


class Evidence(NamedTuple):
    """Where on the tape the head may look, besides its own position, when it scores a choice.

    With a few hundred dialogs attention does not learn to fetch this, while a linear probe does.
    """

    anchors: tuple[Anchor, ...] = ()
    # Each act is scored by the piece that suits it best: of the answer for q_φ, and of the user's message for p_θ.
    message: range = range(0)


def slot_symbol(slot: Slot) -> Symbol:
    return Symbol("slot", slot.domain, slot=slot.name)


def act_symbol(act: ActKey) -> Symbol:
    return Symbol("act", *act)


def placeholder_symbol(name: str) -> Symbol:
    return Symbol("placeholder", slot=name)


def source_part(source: Source) -> str:
    return f"source/{source.name.lower()}"


@cache
def parts_of(symbol: Symbol) -> tuple[str, ...]:
    """Checkpoints key their vectors by these names. A part written `field=words` starts from those words."""
    named = [f"{field}={name}" for field, name in zip(Symbol._fields, symbol, strict=True) if name]
    return (*named, "own/" + "/".join(symbol).replace("=", "-")) if len(named) > 2 else tuple(named)
