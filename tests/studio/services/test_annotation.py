import pytest

from turnwise.storage.errors import BadInput, TurnwiseError
from turnwise.storage.project import Project
from turnwise.storage.records import Act, Proposal, Slot
from turnwise.studio.services import editor_messages, metrics
from turnwise.studio.services.annotation import AnnotationService

COLOUR, SIZE = Slot("bike", "colour"), Slot("bike", "size")


class AlwaysBlueThenSmall:
    def propose(self, dialog):
        first = Proposal({COLOUR: "blue"}, (), "vls-2+sdm-3", 0.5, {COLOUR: 0.6}, {}, {COLOUR: (("red", 0.3),)})
        before = first.state if dialog.turns[0].state is None else dialog.turns[0].state
        return [first, Proposal({**before, SIZE: "small"}, (), first.model, 0.9)][: len(dialog.turns)]


@pytest.fixture
def desk(project):
    return AnnotationService(project, AlwaysBlueThenSmall())


def chips(**values):
    return [{"domain": "bike", "slot": slot, "value": value} for slot, value in values.items()]


def about(sheet):
    return {key: sheet[key] for key in ("id", "digest", "renames")}


def proposed(desk, sheet, first_state=None, annotator="a"):
    """What the editor is told when it asks for an open dialog's proposals."""
    labels = [{"state": first_state, "acts": None}, {"state": None, "acts": None}]
    return desk.propose(annotator, editor_messages.ProposeRequest.model_validate({**about(sheet), "labels": labels}))


def saving(sheet, colour="red", **fields):
    states = (chips(colour=colour), chips(colour=colour, size="small"))
    labels = [{"state": state, "acts": []} for state in states]
    shown = sheet["proposals"] or [None, None]
    sent = {**about(sheet), "revision": sheet["revision"], "save_id": colour, "seconds": 3, "proposals": shown}
    return editor_messages.SaveRequest.model_validate({**sent, "labels": labels, **fields})


def take(desk, annotator, *skipped):
    return desk.open_next(annotator, editor_messages.NextRequest(skipped=list(skipped)))


def test_proposals_arrive_as_changes_with_their_odds_and_their_makers(desk):
    first, second = proposed(desk, take(desk, "a")["sheet"])["proposals"]
    assert first["changes"] == [{**chips(colour="blue")[0], "p": 0.6}]
    assert [(other["value"], other["p"]) for other in first["alternatives"]] == [("blue", 0.6), ("red", 0.3)]
    assert [change["slot"] for change in second["changes"]] == ["size"]
    assert first["source"] == "q_φ + SDM (vls-2, sdm-3)"


def test_refreshed_proposals_are_changes_to_the_corrected_state_and_store_nothing(desk, project):
    _, second = proposed(desk, take(desk, "a")["sheet"], chips(colour="red"))["proposals"]
    assert [change["slot"] for change in second["changes"]] == ["size"]
    assert project.store.revisions.history("d1") == []


def test_all_done_is_said_only_when_nothing_is_leased_or_skipped(desk):
    first, second = take(desk, "a")["sheet"], take(desk, "b")["sheet"]
    desk.save("a", saving(first))
    assert take(desk, "a")["empty"]["advice"] == "Other annotators have 1 dialog open."
    assert take(desk, "b", second["id"])["empty"]["advice"] == "You skipped 1 dialog."
    desk.save("b", saving(second))
    assert take(desk, "a")["empty"]["title"] == "All done"


def test_opening_a_dialog_that_another_has_open_warns(desk):
    take(desk, "a")
    assert desk.open_dialog("b", editor_messages.OpenRequest(id="d1"))["warning"] == "a has this dialog open too."


def test_a_repeated_save_is_stored_once_and_a_stale_one_not_at_all(desk, project):
    sheet = take(desk, "a")["sheet"]
    assert desk.save("a", saving(sheet)) == desk.save("a", saving(sheet)) == {}
    refusal = desk.save("b", saving(sheet, "green"))
    [revision] = project.store.revisions.history("d1")
    assert (refusal["ok"], refusal["revision"]) == (False, revision.number)
    assert revision.labels[0].state == {COLOUR: "red"}


def test_the_browser_cannot_name_the_author(desk, project):
    desk.save("a", saving(take(desk, "a")["sheet"], author="b", annotator="b"))
    assert project.store.revisions.history("d1")[0].author == "a"


@pytest.mark.parametrize("labels", [[], [{"state": None, "acts": []}] * 2])
def test_a_save_must_label_every_turn(desk, project, labels):
    with pytest.raises(BadInput, match="turn"):
        desk.save("a", saving(take(desk, "a")["sheet"], labels=labels))
    assert project.store.revisions.history("d1") == []


def test_a_mistake_that_carried_forward_is_one_edit_and_a_later_fix_is_none(desk, project):
    sheet = take(desk, "a")["sheet"]
    desk.save("a", saving(sheet | proposed(desk, sheet)))
    desk.save("a", saving(desk.open_dialog("a", editor_messages.OpenRequest(id="d1"))["sheet"], "green"))
    assert metrics.accepted_unchanged(metrics.edits_made(project.store.revisions.saves())) == metrics.Acceptance(0.5, 1)


def test_a_failing_model_costs_only_the_proposals(project):
    class Failing:
        def propose(self, dialog):
            raise TurnwiseError("its checkpoint is damaged")

    desk = AnnotationService(project, Failing())
    reply = proposed(desk, take(desk, "a")["sheet"])
    assert reply["proposals"] == []
    assert "damaged" in reply["trouble"]


def test_a_long_dialog_is_proposed_a_stretch_at_a_time(desk):
    sheet, unlabeled = take(desk, "a")["sheet"], {"state": None, "acts": None}

    def slots_proposed(turns, first):
        request = editor_messages.ProposeRequest.model_validate(
            {**about(sheet), "labels": [unlabeled] * turns, "first": first}
        )
        return [change["slot"] for one in desk.propose("a", request)["proposals"] for change in one["changes"]]

    assert (slots_proposed(1, 0), slots_proposed(2, 1)) == (["colour"], ["size"])


def test_the_vocabulary_learns_slots_from_saves(desk):
    assert desk.vocabulary("a")["slots"] == []
    desk.save("a", saving(take(desk, "a")["sheet"]))
    assert [slot["slot"] for slot in desk.vocabulary("a")["slots"]] == ["colour", "size"]


def test_drafts_are_filed_apart_for_each_annotator(desk):
    assert desk.greet("a") == desk.greet("a") != desk.greet("b")


def test_a_page_of_another_project_is_refused(desk, tmp_path):
    desk.check_scope("a", desk.greet("a")["scope"])
    with Project.create(tmp_path / "other") as other, pytest.raises(BadInput, match="another project"):
        AnnotationService(other, AlwaysBlueThenSmall()).check_scope("a", desk.greet("a")["scope"])


def test_no_acts_is_a_label_only_once_the_project_has_acts(desk, project):
    def save_acts(dialog_id, first, save_id):
        labels = [{"state": [], "acts": first}, {"state": [], "acts": []}]
        sheet = desk.open_dialog("a", editor_messages.OpenRequest(id=dialog_id))["sheet"]
        desk.save("a", saving(sheet, labels=labels, save_id=save_id))
        return [turn.acts for turn in project.store.dialogs.get(dialog_id).dialog.turns]

    greet = {"domain": "general", "act": "greet", "slot": "", "value": ""}
    assert save_acts("d1", [], "1") == [None, None]
    assert save_acts("d2", [greet], "2") == [(Act("general", "greet"),), ()]
    assert save_acts("d1", [], "3") == [(), ()]
