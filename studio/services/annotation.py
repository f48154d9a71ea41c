"""An annotator's work, with no page: take a dialog, get proposals for it, save it."""

import hashlib
import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

from turnwise.engine.runtime.model_runtime import ModelRuntime
from turnwise.storage.db.drafts import Draft
from turnwise.storage.db.overlap import Task
from turnwise.storage.db.queue import Assignment
from turnwise.storage.errors import BadInput, StaleSave, TurnwiseError
from turnwise.storage.names import Names
from turnwise.storage.people import same_person
from turnwise.storage.plurals import count
from turnwise.storage.project import Project
from turnwise.storage.records import Dialog
from turnwise.studio.formatting import authors
from turnwise.studio.services import editor_messages, renames
from turnwise.studio.services.autocomplete import Autocomplete, generation
from turnwise.studio.services.editor_messages import Json
from turnwise.studio.services.prefetch import ProposalPrefetcher

# More than one, as a colleague may take the first, and the queue mixes in dev and test dialogs as work goes on.
DIALOGS_AHEAD = 3
# A former name may since have been given to something else, so the page must first put its labels through the renames.
RENAMED: Json = {"ok": False, "renamed": True, "message": "Names in the schema have changed."}


class AnnotationService:
    def __init__(
        self, project: Project, runtime: ModelRuntime, is_admin: Callable[[str], bool] = lambda _: True
    ) -> None:
        self._project, self._store, self._runtime, self._is_admin = project, project.store, runtime, is_admin
        self._ahead, self._glossary = ProposalPrefetcher(project, runtime), Autocomplete(project.store)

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

    def keep_drafts(self, annotator: str, request: editor_messages.Drafting) -> Json:
        if request.changes:
            self._store.drafts.put(annotator, [Draft(one.id, one.name, one.time, one.body) for one in request.changes])
        return {"draft_names": self._store.drafts.names(annotator)}

    def open_next(self, annotator: str, request: editor_messages.NextRequest) -> Json:
        schema = self._schema_version()
        handout = self._store.queue.lease_next(annotator, request.skipped)
        if handout.task is None:
            return {"sheet": None, "empty": self._why_none(handout, annotator), "progress": self._progress()}
        return {"sheet": self._sheet(handout.task, annotator) | schema, "progress": self._progress()}

    def open_dialog(self, annotator: str, request: editor_messages.OpenRequest) -> Json:
        schema = self._schema_version()
        task = self._task(request.id, annotator)
        if task is None:
            return _gone(request.id)
        holder = self._store.queue.lease(request.id, annotator)
        warning = "" if same_person(holder, annotator) else f"{holder} has this dialog open too."
        return {"sheet": self._sheet(task, annotator) | schema, "progress": self._progress(), "warning": warning}

    def look_ahead(self, annotator: str, request: editor_messages.PrefetchRequest) -> Json:
        """Have proposals ready for the dialogs that come next, and say how the open one stands now."""
        with suppress(TurnwiseError):  # `propose` says what is wrong, once the dialog is open
            self._ahead.prepare(self._upcoming(annotator, request.skipped))
        task = self._task(request.id, annotator)
        if task is None:
            return _gone(request.id)
        if request.renews:
            self._store.queue.lease(request.id, annotator)
        version = {"digest": _text_digest(task.stored.dialog), "revision": task.stored.revision}
        return version | self._schema_version() | {"draft_names": self._store.drafts.names(annotator)}

    def propose(self, annotator: str, request: editor_messages.ProposeRequest) -> Json:
        """Proposals that follow a half-corrected dialog."""
        task = self._task_in_hand(request, annotator)
        if task is None:
            return _gone(request.id)
        if request.renames != renames.numbers(self._names()):
            return RENAMED
        dialog = task.stored.dialog
        dialog = editor_messages.with_labels(replace(dialog, turns=dialog.turns[: len(request.labels)]), request.labels)
        try:
            proposals = [] if task.blind else self._runtime.propose(dialog)
        except TurnwiseError as error:
            # A damaged model must not stop the labeling.
            return {"proposals": [], "trouble": f"No proposals: {error}"}
        return {"proposals": editor_messages.proposals_json(dialog, proposals)[request.first :]}

    def follow(self, annotator: str, request: editor_messages.Following) -> Json:
        task = self._task_in_hand(request, annotator)
        if task is None:
            return _gone(request.id)
        stored = task.stored
        for turns in request.versions:
            editor_messages.check_length(stored.dialog, turns)
        return renames.follow(request, self._names(), stored.dialog if stored.revision == request.revision else None)

    def meanings(self, request: editor_messages.Naming) -> Json:
        names = self._names()
        return {"meanings": [renames.meaning(chip, names) for chip in request.chips]}

    def save(self, annotator: str, request: editor_messages.SaveRequest) -> Json:
        """It waits for no model: the next dialog comes with proposals only if they are ready."""
        task = self._task_in_hand(request, annotator)
        if task is None:
            return _gone(request.id)
        names, sent = self._names(), editor_messages.with_labels(task.stored.dialog, request.labels)
        if request.renames != renames.numbers(names) or names.dialog(sent) != sent:
            return RENAMED
        dialog = self._checked(task.stored.dialog, sent, annotator)
        try:
            self._store.revisions.save(
                dialog.id,
                dialog.turns,
                author=annotator,
                base_revision=request.revision,
                save_id=request.save_id,
                proposals=editor_messages.proposals_shown(dialog, request.proposals),
                seconds=request.seconds,
                blind=request.blind and not any(request.proposals),
                second=request.second,
            )
        except StaleSave as conflict:
            return {"ok": False, "message": str(conflict), "revision": self._store.dialogs.get(dialog.id).revision}
        reply: Json = {}
        # The save stands even if this fails, and the page then asks for the next dialog by itself.
        with suppress(TurnwiseError):
            if request.advance:
                reply["draft_names"] = self._store.drafts.names(annotator)
                reply["next"] = self.open_next(annotator, request.advance)
        return reply

    def flag(self, annotator: str, request: editor_messages.FlagRequest) -> Json:
        self._store.flags.add(request.id, annotator, request.comment, request.turn)
        return {
            "flags": self._flags(
                self._store.overlap.task(request.id, annotator, admin=self._is_admin(annotator)), annotator
            )
        }

    def resolve(self, annotator: str, request: editor_messages.ResolveRequest) -> Json:
        """An admin may resolve any flag, and anyone may take back their own."""
        task = self._store.overlap.task(request.id, annotator, admin=self._is_admin(annotator))
        flag = next((flag for flag in self._flags(task, annotator) if flag["number"] == request.number), None)
        if flag is None or not flag["may_resolve"]:
            raise BadInput("Only an admin, or whoever raised a flag, can resolve it.")
        self._store.flags.resolve(request.number, annotator)
        return {"flags": self._flags(task, annotator)}

    def give_back(self, annotator: str, request: editor_messages.OpenRequest) -> Json:
        """An admin leaves a second labeling to someone else, and may then see the first one and answer its flags."""
        if not self._is_admin(annotator):
            raise BadInput("Only an admin can give back a second labeling. Skip it instead.")
        self._store.overlap.give_back(request.id, annotator)
        return {}

    def vocabulary(self, annotator: str) -> Json:
        rules = {"guidelines": self._store.schema.guidelines(), "may_extend": self._may_extend(annotator)}
        return self._glossary.current() | rules

    def _task(self, dialog_id: str, annotator: str) -> Task | None:
        try:
            return self._store.overlap.task(dialog_id, annotator, admin=self._is_admin(annotator))
        except BadInput:
            return None

    def _task_in_hand(self, request: editor_messages.Working, annotator: str) -> Task | None:
        """After a deletion or a restored backup, another dialog may have the id of the one that is open."""
        task = self._task(request.id, annotator)
        return task if task and _text_digest(task.stored.dialog) == request.digest else None

    def _names(self) -> Names:
        return self._store.ontology().names

    def _schema_version(self) -> Json:
        """Read it before the labels: a rename does nothing to labels that have just been through it."""
        return {"generation": generation(self._store), "renames": renames.numbers(self._names())}

    def _upcoming(self, annotator: str, skipped: list[str]) -> Iterator[Dialog]:
        for dialog in self._store.queue.upcoming(DIALOGS_AHEAD, skipped):
            if not self._ahead.ready(dialog) and (task := self._task(dialog.id, annotator)) and not task.blind:
                yield task.stored.dialog

    def _checked(self, before: Dialog, dialog: Dialog, annotator: str) -> Dialog:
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
        return self._is_admin(annotator) or self._store.schema.annotators_may_extend()

    def _labels_acts(self) -> bool:
        return bool(self._store.ontology().schema.acts)

    def _sheet(self, task: Task, annotator: str) -> Json:
        dialog = task.stored.dialog
        is_complete = dialog.labeled and (
            all(turn.acts is not None for turn in dialog.turns) or not self._labels_acts()
        )
        wants_proposals, proposals = not is_complete and not task.blind, []
        with suppress(TurnwiseError):  # the editor then asks `propose`, which says what is wrong
            proposals = self._ahead.ready(dialog) if wants_proposals else []
        return {
            "id": dialog.id,
            "revision": task.stored.revision,
            "digest": _text_digest(dialog),
            "labeled_by": authors(dialog.turns),
            "blind": task.blind,
            "second": task.second,
            "may_give_back": task.second and self._is_admin(annotator),
            "turns": editor_messages.turns_json(dialog),
            "flags": self._flags(task, annotator),
            "proposals": proposals,
            "wants_proposals": wants_proposals,
            "mentioned": self._glossary.mentioned(dialog),
            "drafts": [
                {**(one.body or {}), "name": one.name} for one in self._store.drafts.of_annotator(annotator, dialog.id)
            ],
        }

    def _flags(self, task: Task, annotator: str) -> list[Json]:
        return [
            {
                **{
                    name: getattr(flag, name)
                    for name in ("number", "turn", "author", "comment", "resolved_by", "answer")
                },
                "may_resolve": same_person(flag.author, annotator) or self._is_admin(annotator),
            }
            for flag in self._store.adjudication.visible_flags(task, annotator)
            if flag.resolved_by is None or flag.answer
        ]

    def _progress(self) -> str:
        totals = self._store.dialogs.totals()
        return f"{totals.labeled:,} of {totals.dialogs:,} labeled"

    def _why_none(self, handout: Assignment, annotator: str) -> Json:
        is_admin = self._is_admin(annotator)
        if not self._store.dialogs.totals().dialogs:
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


def _text_digest(dialog: Dialog) -> str:
    """Labels are only ever laid over the very text that they were made for."""
    return _digest([[turn.user, turn.system] for turn in dialog.turns])


def _digest(document: object) -> str:
    return hashlib.sha256(json.dumps(document).encode()).hexdigest()[:20]
