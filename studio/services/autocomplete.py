"""The slots, values and acts that the editor's type-ahead is sent. assets/page/vocabulary.js is the other end."""

import re
import threading
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from turnwise.engine.text.entities import Entities
from turnwise.engine.text.lexicon import count_values
from turnwise.engine.text.privacy import count_customers, private_slots
from turnwise.storage.db.store import Store
from turnwise.storage.records import Dialog, Slot, Turn, fold
from turnwise.storage.schema import Ontology, SlotSpec
from turnwise.studio.services.editor_messages import Json, value_json

# The type-ahead runs in the browser, so what it is sent is bounded. Any other value can still be typed.
VALUES_A_SLOT = 500
RECENT_DIALOGS = 500
# Reading those dialogs takes a tenth of a second, so a team shares one reading for this long.
LIFE_SECONDS = 60.0
FIGURE = re.compile(r"\d+([:./-]\d+)*")


def generation(store: Store) -> str:
    """Changes with every edit of the schema, deletion and restored backup. Each may take away what a browser shows."""
    return f"{store.schema.reshaped_at()}.{store.epoch()}"


class Autocomplete:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = threading.Lock()
        self._ontology: Ontology | None = None
        self._edition, self._rules = "", ("", 0.0)
        self._version, self._made = 0, 0.0
        self._entries: Json = {}
        # The labels' values of private slots, as (folded, slot, value), and the `_rules` that they were read under.
        self._withheld: tuple[list[tuple[str, Slot, str]], tuple[str, float]] = ([], self._rules)

    def current(self) -> Json:
        """Slots with their values, and acts: the commonest in recent labels first. A new schema is a new edition.

        A private slot, whose values seldom repeat, has only those of the schema and the tables.
        """
        with self._lock:
            ontology, version, rules = self._store.ontology(), self._store.version(), self._current_rules()
            is_new = ontology is not self._ontology or rules != self._rules
            if is_new or (version != self._version and time.monotonic() - self._made > LIFE_SECONDS):
                self._entries, withheld = self._read(ontology)
                self._withheld = (withheld, rules)
                self._ontology, self._version, self._made = ontology, version, time.monotonic()
            if rules != self._rules or not self._edition:
                self._edition, self._rules = str(time.time_ns()), rules
            return {**self._entries, "edition": self._edition, "generation": rules[0]}

    def mentioned(self, dialog: Dialog) -> list[Json]:
        """The private slots' values that this dialog says too, as labels spell them. It waits for no reading."""
        withheld, rules = self._withheld
        text = fold("\n".join(f"{turn.user}\n{turn.system}" for turn in dialog.turns))
        found = [
            value_json(slot, value)
            for folded, slot, value in withheld
            if folded in text and re.search(rf"(?<![a-z\d]){re.escape(folded)}(?![a-z\d])", text)
        ]
        return found if found and rules == self._current_rules() else []

    def _current_rules(self) -> tuple[str, float]:
        """Another share labeled twice hides other labels, which browsers must then forget too."""
        return generation(self._store), self._store.overlap.settings().twice

    def new_names(self, turns: Sequence[Turn]) -> list[str]:
        """The slots and acts in these labels that are new to the project. Known names in a new act are not."""
        if not self._store.schema.new_names(turns):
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

        return self._store.schema.new_names([unlisted(turn) for turn in turns])

    def _read(self, ontology: Ontology) -> tuple[Json, list[tuple[str, Slot, str]]]:
        recent = list(self._store.dialogs.iterate(has_labels=True, limit=RECENT_DIALOGS, newest_first=True))
        hidden = self._store.overlap.hidden_from_anyone([dialog.id for dialog in recent])
        shown = [dialog for dialog in recent if dialog.id not in hidden]
        used, overall, entities = count_values(shown), count_values(recent), Entities(ontology)
        specs = ontology.schema.slots or {
            Slot(domain, column.lower()): SlotSpec()
            for domain in ontology.tables
            for column in entities.columns(domain)
        }
        private, slots, withheld = private_slots(ontology, count_customers(recent)), [], []
        for slot, spec in specs.items():
            common = [value for value, _ in used.get(slot, Counter()).most_common()]
            # Whichever of two hidden dialogs a person labels, the other would have offered them this value.
            repeated = sorted(value for value, dialogs in overall.get(slot, Counter()).items() if dialogs > 1)
            labeled = ontology.names.offered(slot, dict.fromkeys([*common, *repeated]))
            listed = ontology.names.offered(slot, [*spec.values, *entities.cells(slot)])
            if slot in private:
                withheld += [(fold(value), slot, value) for value in labeled]
            values = list(dict.fromkeys(listed if slot in private else [*labeled, *listed]))
            # The shapes, such as "0000", tell which figures in a dialog's text could be this slot's.
            shapes = {re.sub(r"\d", "0", value) for value in [*labeled, *listed][:20] if FIGURE.fullmatch(value)}
            entry: Json = {"domain": slot.domain, "slot": slot.name, "description": spec.description}
            entry |= {"values": values[:VALUES_A_SLOT], "shapes": sorted(shapes), "private": slot in private}
            slots.append(entry)
        uses = Counter(act.key for dialog in shown for turn in dialog.turns for act in turn.acts or ())
        acts = sorted(ontology.schema.acts, key=lambda key: -uses[key])
        entries = {
            "slots": slots,
            "acts": [key._asdict() for key in acts],
            "act_names": list(ontology.schema.roles),
            "has_former_names": bool(ontology.names.renames or ontology.names.removed),
        }
        return entries, withheld
