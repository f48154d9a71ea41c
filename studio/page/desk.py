"""An annotator's work, with no page: take a dialog, get proposals for it, save it."""

import hashlib
import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

from turnwise.engine.jobs.workbench import Workbench
from turnwise.storage.doubling import Task
from turnwise.storage.errors import BadInput, StaleSave, TurnwiseError
from turnwise.storage.plurals import count
from turnwise.storage.project import Project
from turnwise.storage.queue import Handout
from turnwise.storage.records import Dialog
from turnwise.studio.page import wire
from turnwise.studio.page.ahead import Ahead
from turnwise.studio.page.glossary import Glossary
from turnwise.studio.page.wire import Json
from turnwise.studio.page.wording import authors

# More than one, as a colleague may take the first, and the queue mixes in dev and test dialogs as work goes on.
DIALOGS_AHEAD = 3
# A former name may since have been given to something else, so the page must first put its labels through the renames.
RENAMED: Json = {"ok": False, "renamed": True, "message": "Names in the schema have changed."}


class Desk:
    def __init__(
        self, project: Project, workbench: Workbench, is_admin: Callable[[str], bool] = lambda _: True
    ) -> None:
        self._project, self._store, self._workbench, self._is_admin = project, project.store, workbench, is_admin
        self._ahead, self._glossary = Ahead(project, workbench), Glossary(project.store)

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

    def deleted(self, annotator: str, request: wire.Drafted) -> Json:
        """Those of the dialogs that are gone, so that the browser can erase its drafts of them."""
        return {"ids": [id for id in request.ids if self._task(id, annotator) is None]}

    def open_next(self, annotator: str, request: wire.Advancing) -> Json:
        last_rename = self._last_rename()
        handout = self._store.lease_next(annotator, request.skipped)
        if handout.task is None:
            return {"sheet": None, "empty": self._why_none(handout, annotator), "progress": self._progress()}
        return {"sheet": self._sheet(handout.task, annotator, last_rename), "progress": self._progress()}

    def open_dialog(self, annotator: str, request: wire.Opening) -> Json:
        last_rename = self._last_rename()
        task = self._task(request.id, annotator)
        if task is None:
            return _gone(request.id)
        holder = self._store.lease(request.id, annotator)
        warning = f"{holder} has this dialog open too." if holder != annotator else ""
        return {"sheet": self._sheet(task, annotator, last_rename), "progress": self._progress(), "warning": warning}

    def look_ahead(self, annotator: str, request: wire.LookingAhead) -> Json:
        """Renew the lease on the dialog in hand, and have proposals ready for those that come next."""
        if request.working_on is not None:
            self._store.lease(request.working_on, annotator)
        self._ahead.prepare(self._upcoming(annotator, request.skipped))
        return {}

    def propose(self, annotator: str, request: wire.Correction) -> Json:
        """Proposals that follow a half-corrected dialog. Working on a dialog also renews its lease."""
        task = self._task(request.id, annotator)
        if task is None:
            return _gone(request.id)
        if self._missed_a_rename(request):
            return RENAMED
        dialog = wire.with_labels(task.stored.dialog, request.labels)
        self._store.lease(request.id, annotator)
        return {"proposals": [] if task.blind else wire.proposals_json(dialog, self._workbench.propose(dialog))}

    def save(self, annotator: str, request: wire.Save) -> Json:
        task = self._task(request.id, annotator)
        if task is None:
            return _gone(request.id)
        if self._missed_a_rename(request):
            return RENAMED
        dialog = self._labeled(task.stored.dialog, request, annotator)
        try:
            self._store.save_labels(
                dialog.id,
                dialog.turns,
                author=annotator,
                base_revision=request.revision,
                save_id=request.save_id,
                proposals=wire.proposals_shown(dialog, request.proposals),
                seconds=request.seconds,
                blind=request.blind and not any(request.proposals),
                second=request.second,
            )
        except StaleSave as conflict:
            return {"ok": False, "message": str(conflict), "revision": self._store.get(dialog.id).revision}
        if request.advance:
            # The save stands even if this fails, and the page then asks for the next dialog by itself.
            with suppress(TurnwiseError):
                return {"next": self.open_next(annotator, request.advance)}
        return {}

    def flag(self, annotator: str, request: wire.Flagging) -> Json:
        self._store.flag(request.id, annotator, request.comment, request.turn)
        return {
            "flags": self._flags(self._store.task(request.id, annotator, admin=self._is_admin(annotator)), annotator)
        }

    def resolve(self, annotator: str, request: wire.Resolving) -> Json:
        """An admin may resolve any flag, and anyone may take back their own."""
        task = self._store.task(request.id, annotator, admin=self._is_admin(annotator))
        flag = next((flag for flag in self._flags(task, annotator) if flag["number"] == request.number), None)
        if flag is None or not flag["may_resolve"]:
            raise BadInput("Only an admin, or whoever raised a flag, can resolve it.")
        self._store.resolve_flag(request.number, annotator)
        return {"flags": self._flags(task, annotator)}

    def vocabulary(self, annotator: str) -> Json:
        rules = {"guidelines": self._store.guidelines(), "may_extend": self._may_extend(annotator)}
        return self._glossary.current() | rules

    def _task(self, dialog_id: str, annotator: str) -> Task | None:
        try:
            return self._store.task(dialog_id, annotator, admin=self._is_admin(annotator))
        except BadInput:
            return None

    def _last_rename(self) -> int:
        """Read it before the labels: a rename does nothing to labels that have just been through it."""
        renames = self._store.ontology().names.renames
        return renames[-1].number if renames else 0

    def _missed_a_rename(self, request: wire.Correction) -> bool:
        return request.last_rename is not None and request.last_rename < self._last_rename()

    def _upcoming(self, annotator: str, skipped: list[str]) -> Iterator[Dialog]:
        taken = {*skipped, *(dialog.id for dialog in self._store.open_dialogs())}
        free = [dialog for dialog in self._store.queue_head(len(taken) + DIALOGS_AHEAD) if dialog.id not in taken]
        for dialog in free[:DIALOGS_AHEAD]:
            if (task := self._task(dialog.id, annotator)) and not task.blind:
                yield task.stored.dialog

    def _labeled(self, before: Dialog, request: wire.Save, annotator: str) -> Dialog:
        dialog = wire.with_labels(before, request.labels)
        if not dialog.labeled:
            raise BadInput("Every turn needs a state, even an empty one.")
        if not self._may_extend(annotator) and (names := self._glossary.new_names(dialog.turns)):
            raise BadInput(
                f"Only an admin can add {', '.join(names)} to the schema. "
                f"Delete {'that' if len(names) == 1 else 'those'}, or flag the dialog to ask."
            )
        if any(turn.acts for turn in dialog.turns) or self._labels_acts():
            return dialog
        # "No acts" would be a label that nobody gave.
        turns = (replace(new, acts=old.acts) for new, old in zip(dialog.turns, before.turns, strict=True))
        return replace(dialog, turns=tuple(turns))

    def _may_extend(self, annotator: str) -> bool:
        return self._is_admin(annotator) or self._store.annotators_may_extend()

    def _labels_acts(self) -> bool:
        return bool(self._store.ontology().schema.acts)

    def _sheet(self, task: Task, annotator: str, last_rename: int) -> Json:
        dialog = task.stored.dialog
        is_complete = dialog.labeled and (
            all(turn.acts is not None for turn in dialog.turns) or not self._labels_acts()
        )
        try:
            proposals, trouble = [] if is_complete or task.blind else self._ahead.proposals(dialog), ""
        except TurnwiseError as error:
            # A damaged model must not stop the labeling.
            proposals, trouble = [], f"No proposals: {error}"
        return {
            "id": dialog.id,
            "revision": task.stored.revision,
            "last_rename": last_rename,
            # A draft is only ever laid over the very text that it was made for.
            "digest": _digest([[turn.user, turn.system] for turn in dialog.turns]),
            "labeled_by": authors(dialog.turns),
            "blind": task.blind,
            "second": task.second,
            "turns": wire.turns_json(dialog),
            "flags": self._flags(task, annotator),
            "proposals": proposals,
            "trouble": trouble,
        }

    def _flags(self, task: Task, annotator: str) -> list[Json]:
        return [
            {
                **{
                    name: getattr(flag, name)
                    for name in ("number", "turn", "author", "comment", "resolved_by", "answer")
                },
                "may_resolve": flag.author == annotator or self._is_admin(annotator),
            }
            for flag in self._store.visible_flags(task, annotator)
            if flag.resolved_by is None or flag.answer
        ]

    def _progress(self) -> str:
        totals = self._store.totals()
        return f"{totals.labeled:,} of {totals.dialogs:,} labeled"

    def _why_none(self, handout: Handout, annotator: str) -> Json:
        is_admin = self._is_admin(annotator)
        if not self._store.totals().dialogs:
            advice = "Upload some in the Data tab." if is_admin else "An admin can upload some."
            return {"title": "No dialogs yet", "advice": advice}
        if handout.all_done:
            advice = " The Data tab can download them, or add more." if is_admin else ""
            return {"title": "All done", "advice": f"Every dialog is labeled.{advice}"}
        reasons = (
            (handout.leased_to_others, "Other annotators have {} open."),
            (handout.for_others, "Someone else has to label {} a second time."),
            (handout.flagged, "A reviewer has to resolve the flags on {}."),
            (handout.skipped, "You skipped {}."),
        )
        advice = " ".join(reason.format(count(number, "dialog")) for number, reason in reasons if number)
        return {"title": "Nothing is free right now", "advice": advice, "skipped": handout.skipped}


def _gone(dialog_id: str) -> Json:
    return {"ok": False, "gone": True, "message": f"The dialog {dialog_id!r} is no longer in the project."}


def _digest(document: object) -> str:
    return hashlib.sha256(json.dumps(document).encode()).hexdigest()[:20]
