"""Looking up the entities that match a state, which gives d, and filling a bot's reply from them."""

from collections.abc import Sequence
from dataclasses import dataclass

from turnwise.engine.interfaces import Exchange
from turnwise.engine.text.lexicon import Lexicon
from turnwise.engine.text.templates import fill
from turnwise.engine.text.words import key_of
from turnwise.storage.records import ActKey, Changes, State
from turnwise.storage.schema import Entity

MATCH_COUNTS = ("0", "1", "2-3", "2-3", "more")  # d, by the number of matching entities
NO_TABLE = "no table"
SHOWN_ENTITIES = 5


def focus_after(focus: str, changes: Changes) -> str:
    """The domain being discussed after these changes: the one with the most, and in a tie a new one."""
    domains = sorted(slot.domain for slot in changes)
    return max(domains, key=lambda domain: (domains.count(domain), domain != focus), default=focus)


def matches_of(lexicon: Lexicon, state: State, domain: str) -> list[Entity] | None:
    """The domain's entities that satisfy the state, or None if it has no table."""
    return lexicon.entities.query(domain, state) if domain in lexicon.ontology.tables else None


def result_of(matches: Sequence[Entity] | None) -> str:
    """d, the database result."""
    return NO_TABLE if matches is None else MATCH_COUNTS[min(len(matches), len(MATCH_COUNTS) - 1)]


@dataclass(frozen=True)
class Situation:
    """What a bot answers from, once it has its belief and acts: the domain being discussed and its entities."""

    lexicon: Lexicon
    user: str
    state: State
    acts: tuple[ActKey, ...]
    domain: str
    matches: Sequence[Entity] | None

    @classmethod
    def of(
        cls, lexicon: Lexicon, user: str, state: State, acts: Sequence[ActKey], *, focus: str, changed: bool
    ) -> "Situation":
        # "What is its phone number?" changes no state, but the acts still say which table is meant.
        tabled = [act.domain for act in acts if act.domain in lexicon.ontology.tables]
        domain = tabled[0] if tabled and not changed and focus not in tabled else focus
        return cls(lexicon, user, state, tuple(acts), domain, matches_of(lexicon, state, domain))

    def exchange(self, template: str) -> Exchange:
        matches = self.matches
        return Exchange(
            user=self.user,
            reply=self._filled(template),
            template=template,
            state=self.state,
            domain=self.domain,
            matches=None if matches is None else len(matches),
            entities=tuple((matches or ())[:SHOWN_ENTITIES]),
            acts=self.acts,
        )

    def bare_template(self) -> str:
        """The acts in the schema's own words, for a bot that has no shared wording to say them in."""
        parts = []
        for act in self.acts:
            placeholder = f"[{key_of(act.slot)}]"
            is_request = "request" in (act.act.casefold(), self.lexicon.ontology.schema.roles.get(act.act))
            has_value = act.slot and not is_request and self._filled(placeholder) != placeholder
            parts.append(f"{act.act} {act.slot} {placeholder if has_value else ''}".strip())
        return f"({', '.join(parts) or '…'})"

    def lacks_entity_for(self, placeholder: str) -> bool:
        """Whether only a matching entity could fill it, and there is none."""
        if self.matches is None or self.matches:
            return False
        is_column = placeholder in map(key_of, self.lexicon.entities.columns(self.domain))
        return is_column and self._filled(f"[{placeholder}]") == f"[{placeholder}]"

    def _filled(self, template: str) -> str:
        return fill(template, self.lexicon, self.state, self.domain, self.matches)
