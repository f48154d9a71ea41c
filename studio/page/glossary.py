"""The slots, values and acts that the editor's type-ahead is sent. assets/page/vocabulary.js is the other end."""

import threading
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from turnwise.engine.text.entities import Entities
from turnwise.engine.text.lexicon import count_values
from turnwise.storage.records import Slot, Turn
from turnwise.storage.schema import Ontology, SlotSpec
from turnwise.storage.store import Store
from turnwise.studio.page.wire import Json

# The type-ahead runs in the browser, so what it is sent is bounded. Any other value can still be typed.
VALUES_A_SLOT = 500
RECENT_DIALOGS = 500
# Reading those dialogs takes a tenth of a second, so a team shares one reading for this long.
LIFE_SECONDS = 60.0


class Glossary:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = threading.Lock()
        self._ontology: Ontology | None = None
        self._edition, self._twice = "", 0.0
        self._version, self._made = 0, 0.0
        self._entries: Json = {}

    def current(self) -> Json:
        """Slots with their values, and acts: the commonest in recent labels first. A new schema is a new edition."""
        with self._lock:
            ontology, version, twice = self._store.ontology(), self._store.version(), self._store.team().twice
            # Another share hides other labels, which browsers must then forget.
            is_new = ontology is not self._ontology or twice != self._twice
            if is_new or (version != self._version and time.monotonic() - self._made > LIFE_SECONDS):
                self._entries = self._read(ontology)
                self._ontology, self._version, self._made = ontology, version, time.monotonic()
            if is_new:
                self._edition, self._twice = str(time.time_ns()), twice
            return {**self._entries, "edition": self._edition}

    def new_names(self, turns: Sequence[Turn]) -> list[str]:
        """The slots and acts in these labels that are new to the project. Known names in a new act are not."""
        if not self._store.new_names(turns):
            return []
        entries = self.current()
        slots = {Slot(entry["domain"], entry["slot"]) for entry in entries["slots"]}
        domains, names = ({entry[part] for entry in entries["slots"] + entries["acts"]} for part in ("domain", "slot"))
        verbs = {*entries["act_names"], *(entry["act"] for entry in entries["acts"])}

        def unlisted(turn: Turn) -> Turn:
            state = {slot: value for slot, value in (turn.state or {}).items() if slot not in slots}
            acts = (
                act
                for act in turn.acts or ()
                if act.domain not in domains or act.act not in verbs or (act.slot and act.slot not in names)
            )
            return replace(turn, state=state, acts=tuple(acts))

        return self._store.new_names([unlisted(turn) for turn in turns])

    def _read(self, ontology: Ontology) -> Json:
        recent = list(self._store.dialogs(has_labels=True, limit=RECENT_DIALOGS, newest_first=True))
        hidden = self._store.hidden_from_anyone([dialog.id for dialog in recent])
        shown = [dialog for dialog in recent if dialog.id not in hidden]
        used, overall, entities = count_values(shown), count_values(recent), Entities(ontology)
        specs = ontology.schema.slots or {
            Slot(domain, column.lower()): SlotSpec()
            for domain in ontology.tables
            for column in entities.columns(domain)
        }
        slots = []
        for slot, spec in specs.items():
            common = [value for value, _ in used.get(slot, Counter()).most_common()]
            # Whichever of two hidden dialogs a person labels, the other would have offered them this value.
            repeated = sorted(value for value, dialogs in overall.get(slot, Counter()).items() if dialogs > 1)
            known = dict.fromkeys([*common, *repeated, *spec.values, *entities.cells(slot)])
            values = ontology.names.offered(slot, known)
            names = {"domain": slot.domain, "slot": slot.name, "description": spec.description}
            slots.append({**names, "values": values[:VALUES_A_SLOT]})
        uses = Counter(act.key for dialog in shown for turn in dialog.turns for act in turn.acts or ())
        acts = sorted(ontology.schema.acts, key=lambda key: -uses[key])
        return {
            "slots": slots,
            "acts": [key._asdict() for key in acts],
            "act_names": list(ontology.schema.roles),
            "renames": [{"number": each.number, "old": each.old, "new": each.new} for each in ontology.names.renames],
            "removed": list(ontology.names.removed),
        }
