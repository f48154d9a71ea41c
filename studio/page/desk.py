"""An annotator's work, with no page: take a dialog, get proposals for it, save it."""

import hashlib
import json
from collections import Counter
from dataclasses import replace

from turnwise.engine.jobs.workbench import Workbench
from turnwise.engine.text.entities import Entities
from turnwise.engine.text.lexicon import count_values
from turnwise.storage.dialogs import Stored
from turnwise.storage.errors import BadInput, StaleSave, TurnwiseError
from turnwise.storage.project import Project
from turnwise.storage.queue import Handout
from turnwise.storage.records import Dialog, Slot
from turnwise.storage.schema import SlotSpec
from turnwise.studio.page import wire
from turnwise.studio.page.wire import Json
from turnwise.studio.page.wording import count

# The type-ahead runs in the browser, so what it is sent is bounded. Any other value can still be typed.
VALUES_A_SLOT = 500
RECENT_DIALOGS = 500


class Desk:
    def __init__(self, project: Project, workbench: Workbench) -> None:
        self._project, self._store, self._workbench = project, project.store, workbench

    def greet(self, annotator: str) -> Json:
        """The name under which the browser files this person's drafts for this project."""
        return {"scope": _digest([str(self._project.path.resolve()), annotator])}

    def check_scope(self, annotator: str, scope: str) -> None:
        """A page can outlive its login, and another project can take over its address."""
        if scope != self.greet(annotator)["scope"]:
            raise BadInput(
                "This page was opened for another project or login than the studio now has. "
                "Go back to that one, or reload the page."
            )

    def open_next(self, annotator: str, request: wire.Advancing) -> Json:
        handout = self._store.lease_next(annotator, request.skipped)
        if handout.stored is None:
            return {"sheet": None, "empty": self._why_none(handout), "progress": self._progress()}
        return {"sheet": self._sheet(handout.stored), "progress": self._progress()}

    def open_dialog(self, annotator: str, request: wire.Opening) -> Json:
        stored = self._store.get(request.id)
        holder = self._store.lease(request.id, annotator)
        warning = f"{holder} has this dialog open too." if holder != annotator else ""
        return {"sheet": self._sheet(stored), "progress": self._progress(), "warning": warning}

    def propose(self, annotator: str, request: wire.Correction) -> Json:
        """Proposals that follow a half-corrected dialog. Working on a dialog also renews its lease."""
        dialog = wire.with_labels(self._store.get(request.id).dialog, request.labels)
        self._store.lease(request.id, annotator)
        return {"proposals": self._proposals(dialog)}

    def save(self, annotator: str, request: wire.Save) -> Json:
        before = self._store.get(request.id).dialog
        dialog = wire.with_labels(before, request.labels)
        if not dialog.labeled:
            raise BadInput("Every turn needs a state, even an empty one.")
        if not any(turn.acts for turn in dialog.turns) and not self._labels_acts():
            # "No acts" would be a label that nobody gave.
            turns = (replace(new, acts=old.acts) for new, old in zip(dialog.turns, before.turns, strict=True))
            dialog = replace(dialog, turns=tuple(turns))
        try:
            self._store.save_labels(
                dialog.id,
                dialog.turns,
                author=annotator,
                base_revision=request.revision,
                save_id=request.save_id,
                proposals=wire.proposals_shown(dialog, request.proposals),
                seconds=request.seconds,
            )
        except StaleSave as conflict:
            return {"ok": False, "message": str(conflict), "revision": self._store.get(dialog.id).revision}
        return {}

    def vocabulary(self) -> Json:
        """Slots with their values, and acts: the commonest in recent labels first."""
        ontology = self._store.ontology()
        recent = list(self._store.dialogs(has_labels=True, limit=RECENT_DIALOGS, newest_first=True))
        used, entities = count_values(recent), Entities(ontology)
        specs = ontology.schema.slots or {
            Slot(domain, column.lower()): SlotSpec()
            for domain in ontology.tables
            for column in entities.columns(domain)
        }
        slots = []
        for slot, spec in specs.items():
            common = [value for value, _ in used.get(slot, Counter()).most_common()]
            values = list(dict.fromkeys([*common, *spec.values, *entities.cells(slot)]))
            slots.append({"domain": slot.domain, "slot": slot.name, "values": values[:VALUES_A_SLOT]})
        uses = Counter(act.key for dialog in recent for turn in dialog.turns for act in turn.acts or ())
        acts = sorted(ontology.schema.acts, key=lambda key: -uses[key])
        return {"slots": slots, "acts": [key._asdict() for key in acts]}

    def _labels_acts(self) -> bool:
        return bool(self._store.ontology().schema.acts)

    def _sheet(self, stored: Stored) -> Json:
        dialog = stored.dialog
        is_complete = dialog.labeled and (
            all(turn.acts is not None for turn in dialog.turns) or not self._labels_acts()
        )
        try:
            proposals, trouble = [] if is_complete else self._proposals(dialog), ""
        except TurnwiseError as error:
            # A damaged model must not stop the labeling.
            proposals, trouble = [], f"No proposals: {error}"
        return {
            "id": dialog.id,
            "revision": stored.revision,
            # A draft is only ever laid over the very text that it was made for.
            "digest": _digest([[turn.user, turn.system] for turn in dialog.turns]),
            "labeled_by": ", ".join(dict.fromkeys(turn.stamp.author for turn in dialog.turns if turn.stamp)),
            "turns": wire.turns_json(dialog),
            "proposals": proposals,
            "trouble": trouble,
        }

    def _proposals(self, dialog: Dialog) -> list[Json]:
        return wire.proposals_json(dialog, self._workbench.propose(dialog))

    def _progress(self) -> str:
        totals = self._store.totals()
        return f"{totals.labeled:,} of {totals.dialogs:,} labeled"

    def _why_none(self, handout: Handout) -> Json:
        if not self._store.totals().dialogs:
            return {"title": "No dialogs yet", "advice": "Upload some in the Data tab."}
        if handout.all_done:
            return {
                "title": "All done",
                "advice": "Every dialog is labeled. The Data tab can download them, or add more.",
            }
        skipped = handout.remaining - handout.leased_to_others
        reasons = []
        if handout.leased_to_others:
            reasons.append(f"Other annotators have {count(handout.leased_to_others, 'dialog')} open.")
        if skipped:
            reasons.append(f"You skipped {count(skipped, 'dialog')}.")
        return {"title": "Nothing is free right now", "advice": " ".join(reasons), "skipped": skipped}


def _digest(document: object) -> str:
    return hashlib.sha256(json.dumps(document).encode()).hexdigest()[:20]
