"""A dialog as it is being written. Words and labels are added by the same call, so they always agree."""

from collections.abc import Mapping
from random import Random

from turnwise.assets.demo import wording
from turnwise.assets.demo.domain import Domain
from turnwise.storage.records import DONTCARE, Act, Slot, Turn

GENERAL = "general"


class Script:
    """Builds one dialog, turn by turn."""

    def __init__(self, rng: Random, domain: Domain) -> None:
        self.rng = rng
        self.domain = domain
        self.earlier_domains: list[Domain] = []
        self.turns: list[Turn] = []
        self._hasty = self.chance(0.25)
        self._state: dict[Slot, str] = {}
        self._user: list[str] = []
        self._intents: list[str] = []
        self._system: list[str] = []
        self._acts: list[Act] = []

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def move_to(self, domain: Domain) -> None:
        self.earlier_domains.append(self.domain)
        self.domain = domain

    @property
    def wanted(self) -> dict[str, str]:
        """The current domain's part of the state."""
        return {slot.name: value for slot, value in self._state.items() if slot.domain == self.domain.name}

    def user_says(self, move: str, intent: str | None = None, **fields: str) -> None:
        words = wording.fill(wording.pick(self.rng, self.domain.user[move]), fields)
        self.user_adds(words, intent or self.domain.intents.get(move))

    def user_adds(self, words: str, intent: str | None = None) -> None:
        if self._system:
            self.end_turn()
        self._user.append(words)
        if intent and intent not in self._intents:
            self._intents.append(intent)

    def user_sets(self, slot: str, value: str) -> None:
        if self._system:
            self.end_turn()
        self._state[Slot(self.domain.name, slot)] = value

    def user_states(self, slot: str, value: str, form: str, intent: str | None = "give_details") -> None:
        self.user_adds(self.words_setting(slot, value, form), intent)

    def words_setting(self, slot: str, value: str, form: str) -> str:
        """Put the value in the state, and return the user's words for it, which may point at an earlier domain."""
        self.user_sets(slot, value)
        phrases = self.domain.slots[slot].phrases
        reference = {"after": "same", "answer": "same_answer"}.get(form, "")
        sources = [other for other in self.earlier_domains if self._state.get(Slot(other.name, slot)) == value]
        if sources and reference in phrases and self.chance(0.7):
            other = wording.pick(self.rng, sources[-1].referred_to_as)
            return wording.fill(wording.pick(self.rng, phrases[reference]), {"other": other})
        return self.phrase(slot, form, value)

    def phrase(self, slot: str, form: str, value: str = "") -> str:
        spec = self.domain.slots[slot]
        fields = {slot: wording.spoken(self.rng, spec, value)} if value not in ("", DONTCARE) else {}
        return wording.fill(wording.pick(self.rng, spec.phrases[form], value), fields)

    def likely_value(self, slot: str) -> str:
        """A value for a slot that no table constrains: often the one that an earlier domain has."""
        earlier = [value for other, value in self._state.items() if other.name == slot]
        if earlier and self.chance(0.7):
            return earlier[-1]
        spec = self.domain.slots[slot]
        return self.rng.choice([value for value in spec.values if spec.kind != "time" or "08:00" < value < "17:00"])

    def system_says(self, move: str, act: str = "", values: Mapping[str, str] | None = None) -> None:
        self.system_fills(wording.pick(self.rng, self.domain.system[move]), act, values or {})

    def system_fills(self, template: str, act: str, values: Mapping[str, str]) -> None:
        """Add a sentence, with an act for each value that it mentions, or the bare act if it mentions none."""
        acts = [Act(self.domain.name, act, field, values[field]) for field in wording.FIELD.findall(template)]
        shown = {field: value.capitalize() if field == "day" else value for field, value in values.items()}
        self.system_adds(wording.fill(template, shown), acts or ([Act(self.domain.name, act)] if act else []))

    def system_asks(self, slot: str) -> None:
        self.system_adds(self.phrase(slot, "question"), [Act(self.domain.name, "request", slot)])

    def system_tells(self, slot: str, value: str) -> None:
        self.system_adds(self.phrase(slot, "fact", value), [Act(self.domain.name, "inform", slot, value)])

    def system_closes(self, move: str) -> None:
        self.system_adds(wording.pick(self.rng, self.domain.system[move]), [Act(GENERAL, move)])

    def system_adds(self, words: str, acts: list[Act]) -> None:
        self._system.append(words)
        self._acts += [act for act in acts if act not in self._acts]

    def end_turn(self) -> None:
        user = wording.sentences(self._user)
        if self._hasty:
            # A misspelled name or address of the customer's own could not be told from a right one.
            user = wording.typed_in_haste(self.rng, user, misspells=not self.domain.requests)
        system, intents = wording.sentences(self._system), tuple(self._intents)
        self.turns.append(Turn(user, system, dict(self._state), tuple(self._acts), intents=intents))
        self._user, self._intents, self._system, self._acts = [], [], [], []
