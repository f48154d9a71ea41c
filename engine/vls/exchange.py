"""One turn of a chat with p_θ. Importing this loads no torch."""

from dataclasses import dataclass

from turnwise.storage.records import ActKey, State
from turnwise.storage.schema import Entity


@dataclass(frozen=True)
class Exchange:
    user: str
    reply: str
    template: str  # the reply as p_θ wrote it, with placeholders
    state: State
    domain: str  # the one being discussed, or empty before there is one
    matches: int | None  # how many of its entities satisfy the state; None where it has no table
    entities: tuple[Entity, ...]  # the first few of them
    acts: tuple[ActKey, ...]
