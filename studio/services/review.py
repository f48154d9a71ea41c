"""A reviewer's work: adjudicate differing labelings, answer flags, measure agreement and set the team's rules."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from turnwise.engine.evaluation.agreement import Agreement, Pair, agreement
from turnwise.storage.db.adjudication import Dispute
from turnwise.storage.db.flags import Flag
from turnwise.storage.errors import BadInput, StaleSave
from turnwise.storage.people import distinct_people, fold, same_person
from turnwise.storage.project import Project
from turnwise.storage.records import Turn
from turnwise.storage.settings import TeamSettings
from turnwise.studio.services.access import Actor, NotAllowed

# Agreement is measured on the latest dialogs that were labeled twice, up to this many.
PAIRS_MEASURED = 1000


@dataclass(frozen=True)
class Backlog:
    """How many disputes and flags wait for a reviewer."""

    disputes: int
    flags: int


@dataclass(frozen=True)
class OpenFlag:
    """An open flag and the turn that it is about."""

    flag: Flag
    turn: Turn
    # The reviewer is this dialog's second annotator, so the flag's author and comment are left out.
    is_hidden: bool


@dataclass(frozen=True)
class TeamRules:
    """The rules for overlap and blind labeling, and how many dialogs await a second annotator."""

    settings: TeamSettings
    awaiting_second: int


@dataclass(frozen=True)
class PersonAgreement:
    """How well one person agrees with the others, on the dialogs that they share."""

    name: str
    dialogs: int
    agreement: Agreement


@dataclass(frozen=True)
class AgreementReport:
    """Agreement before any review, on the latest `measured` of the dialogs that were labeled twice."""

    labeled_twice: int
    measured: int
    overall: Agreement
    people: list[PersonAgreement]


@dataclass(frozen=True)
class Settled:
    """The dialog whose dispute was settled, and the number of the next dispute if there is one."""

    dialog_id: str
    next: int | None


def digest_of(dispute: Dispute) -> str:
    """Identifies a dispute's differences. Choices go by position, which an edit of labels or schema can shift."""
    return hashlib.sha256(repr(dispute.differences).encode()).hexdigest()[:16]


class ReviewService:
    """Serves reviewers, who are admins. An annotator may only take back a flag of their own."""

    def __init__(self, project: Project) -> None:
        self._store = project.store

    def backlog(self, actor: Actor) -> Backlog:
        actor.require_admin()
        return Backlog(self._store.adjudication.dispute_count(), self._store.flags.count_open())

    def disputes(self, actor: Actor, offset: int, limit: int) -> list[Dispute]:
        actor.require_admin()
        return self._store.adjudication.disputes(offset, limit)

    def dispute(self, actor: Actor, number: int) -> Dispute | None:
        actor.require_admin()
        return self._store.adjudication.dispute(number)

    def next_dispute(self, actor: Actor, after: int) -> int | None:
        actor.require_admin()
        return self._store.adjudication.next_dispute(after)

    def settle(
        self, actor: Actor, number: int, choices: Sequence[str] | str, *, digest: str, base_revision: int
    ) -> Settled:
        """Settle a dispute. `choices` is "current" or "other" for each difference, or one of them for the whole."""
        actor.require_admin()
        dispute = self._store.adjudication.dispute(number)
        if dispute and digest_of(dispute) != digest:
            raise StaleSave("The labels changed after you opened these differences. Nothing was stored: choose again.")
        size = len(dispute.differences) if dispute else 0
        sides = [choices] * size if isinstance(choices, str) else choices[:size]
        if len(sides) < size or not {*sides} <= {"current", "other"}:
            raise BadInput("Choose a side at every difference.")
        taken = None if choices == "current" else [place for place, side in enumerate(sides) if side == "other"]
        self._store.adjudication.settle(number, taken, author=actor.name, base_revision=base_revision)
        return Settled(dispute.other.dialog_id if dispute else "", self._store.adjudication.next_dispute(number))

    def open_flags(self, actor: Actor, offset: int, limit: int) -> list[OpenFlag]:
        actor.require_admin()
        found = []
        for flag in self._store.flags.open(offset, limit):
            task = self._store.overlap.task(flag.dialog_id, actor.name, admin=True)
            is_hidden = flag not in self._store.adjudication.visible_flags(task, actor.name)
            shown = replace(flag, author="", comment="") if is_hidden else flag
            found.append(OpenFlag(shown, task.stored.dialog.turns[flag.turn or 0], is_hidden))
        return found

    def answer_flag(self, actor: Actor, number: int, answer: str) -> None:
        """Resolve a flag, with an answer that its dialog's annotators will see."""
        actor.require_admin()
        self._store.flags.resolve(number, actor.name, answer)

    def resolve_flag(self, actor: Actor, dialog_id: str, number: int) -> None:
        """Resolve a flag with no answer. An admin may resolve any, and anyone may take back their own."""
        flags = self._store.flags.of_dialog(dialog_id)
        if not (actor.is_admin or any(one.number == number and same_person(one.author, actor.name) for one in flags)):
            raise NotAllowed("Only an admin, or whoever raised a flag, can resolve it.")
        self._store.flags.resolve(number, actor.name)

    def give_back(self, actor: Actor, dialog_id: str) -> None:
        """Leave a second labeling to someone else. The admin may then see the first one, and answer its flags."""
        actor.require_admin()
        self._store.overlap.give_back(dialog_id, actor.name)

    def rules(self, actor: Actor) -> TeamRules:
        actor.require_admin()
        return TeamRules(self._store.overlap.settings(), self._store.overlap.count_awaiting_second())

    def set_rules(self, actor: Actor, settings: TeamSettings) -> None:
        actor.require_admin()
        self._store.overlap.choose(settings)

    def agreement(self, actor: Actor) -> AgreementReport | None:
        """Inter-annotator agreement, or None until some dialog has been labeled twice."""
        actor.require_admin()
        pairs = self._store.adjudication.pairs(PAIRS_MEASURED)
        if not pairs:
            return None
        shared: defaultdict[str, list[Pair]] = defaultdict(list)
        for first, second in pairs:
            shared[fold(first.author)].append((first, second))
            shared[fold(second.author)].append((second, first))
        names = sorted(distinct_people(revision.author for pair in pairs for revision in pair), key=fold)
        people = [PersonAgreement(name, len(shared[fold(name)]), agreement(shared[fold(name)])) for name in names]
        overall = agreement(pairs)
        return AgreementReport(self._store.adjudication.pair_count(), len(pairs), overall, people)
