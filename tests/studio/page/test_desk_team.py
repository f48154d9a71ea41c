"""The desk's part in a team's work: blind and second labelings, flags, new names, and proposals made ahead."""

from dataclasses import replace

import pytest

from tests.projects import write_dialogs
from tests.studio.page.sample import DIALOGS
from tests.studio.page.test_desk import COLOUR, AlwaysBlueThenSmall, chips, saving, take
from turnwise.engine.jobs.checkpoints import Checkpoints
from turnwise.storage.errors import BadInput
from turnwise.storage.importing import import_files
from turnwise.storage.records import Act, Dialog, Turn
from turnwise.storage.settings import TeamSettings
from turnwise.studio.page import ahead, glossary, wire
from turnwise.studio.page.desk import Desk


class Counting(AlwaysBlueThenSmall):
    def __init__(self):
        self.asked = []

    def propose(self, dialog):
        self.asked.append(dialog.id)
        return super().propose(dialog)


@pytest.fixture
def model():
    return Counting()


@pytest.fixture
def desk(project, model):
    project.store.let_annotators_extend(True)
    return Desk(project, model, lambda who: who == "admin")


def opened(desk, who, dialog_id):
    return desk.open_dialog(who, wire.Opening(id=dialog_id))["sheet"]


def as_shown(sheet, colour="red", **fields):
    return saving(sheet, colour, **{"blind": sheet["blind"], "second": sheet["second"], **fields})


def correction(dialog_id):
    labels = [{"state": chips(colour="red"), "acts": []}, {"state": None, "acts": None}]
    return wire.Correction.model_validate({"id": dialog_id, "labels": labels})


def add(project, *dialogs):
    import_files(project.path, [write_dialogs(project.path.parent / "more.jsonl", dialogs)])


def serve(project, name):
    project.checkpoints.mkdir(exist_ok=True)
    Checkpoints(project.checkpoints).update(lambda serving: replace(serving, sdm=name))


def test_a_blind_dialog_gets_no_proposals_at_any_step_and_is_stored_as_blind(desk, project, model):
    add(project, replace(DIALOGS[0], id="held", split="test"))
    project.store.choose_team(TeamSettings(blind="test"))
    serve(project, "sdm-1")
    desk.look_ahead("a", wire.LookingAhead())
    sheet = opened(desk, "a", "held")
    assert (sheet["blind"], sheet["proposals"], desk.propose("a", correction("held"))["proposals"]) == (True, [], [])
    assert model.asked == ["d1", "d2"]
    desk.save("a", as_shown(sheet))
    assert project.store.history("held")[0].blind


def test_labels_made_from_proposals_are_not_stored_as_blind(desk, project):
    desk.save("a", as_shown(take(desk, "a")["sheet"], blind=True))
    assert not project.store.history("d1")[0].blind


def test_a_second_labeler_is_sent_nothing_of_the_first_ones_work(desk, project):
    project.store.choose_team(TeamSettings(twice=1.0))
    desk.save("first", as_shown(take(desk, "first")["sheet"], "crimson"))
    number = project.store.flag("d1", "first", "I chose crimson")
    project.store.resolve_flag(number, "admin", "Yes, crimson")
    for sheet in (take(desk, "b")["sheet"], opened(desk, "b", "d1")):
        assert (sheet["id"], sheet["second"], sheet["proposals"], sheet["labeled_by"]) == ("d1", True, [], "")
        assert "crimson" not in str(sheet)
    assert desk.propose("b", correction("d1")) == {"proposals": []}
    desk.save("b", as_shown(sheet, "green"))
    labelings = [(each.kind, each.labels[0].state[COLOUR]) for each in project.store.history("d1")]
    assert labelings == [("save", "crimson"), ("second", "green")]


def test_a_flagged_dialog_leaves_the_queue_until_its_author_or_an_admin_resolves_it(desk):
    take(desk, "a")
    [flag] = desk.flag("a", wire.Flagging(id="d1", comment="Two bikes?", turn=1))["flags"]
    assert (flag["author"], flag["turn"], flag["comment"]) == ("a", 1, "Two bikes?")
    empty = take(desk, "b", "d2")["empty"]
    assert empty["advice"] == "A reviewer has to resolve the flags on 1 dialog. You skipped 1 dialog."
    resolving = wire.Resolving(id="d1", number=flag["number"])
    with pytest.raises(BadInput, match="Only an admin"):
        desk.resolve("b", resolving)
    assert desk.resolve("a", resolving) == {"flags": []}
    assert take(desk, "a")["sheet"]["id"] == "d1"


def test_new_names_are_an_admins_to_add_and_new_values_anyones(desk, project):
    project.store.let_annotators_extend(False)
    assert [desk.vocabulary(who)["may_extend"] for who in ("a", "admin")] == [False, True]
    with pytest.raises(BadInput, match="Only an admin can add bike · colour, bike · size"):
        desk.save("a", as_shown(opened(desk, "a", "d1")))
    assert project.store.history("d1") == []
    desk.save("admin", as_shown(opened(desk, "admin", "d2")))
    desk.save("a", as_shown(opened(desk, "a", "d1"), "teal"))
    assert project.store.get("d1").dialog.turns[0].state == {COLOUR: "teal"}


def test_anyone_may_combine_known_names_into_an_act(desk, project):
    def save_act(who, dialog_id, act, slot):
        acts = [{"domain": "bike", "act": act, "slot": slot, "value": ""}]
        labels = [{"state": chips(colour="red", size="small"), "acts": acts}] * 2
        desk.save(who, as_shown(opened(desk, who, dialog_id), labels=labels))

    project.store.let_annotators_extend(False)
    save_act("admin", "d1", "request", "size")
    for act, slot in (("offer", "size"), ("request", "price")):
        with pytest.raises(BadInput, match=f"Only an admin can add bike · {act} · {slot}"):
            save_act("a", "d2", act, slot)
    save_act("a", "d2", "request", "colour")
    assert project.store.get("d2").dialog.turns[0].acts == (Act("bike", "request", "colour"),)


def test_a_save_brings_the_next_dialog_without_asking_a_model(desk, project, model):
    serve(project, "sdm-1")
    desk.save("a", as_shown(opened(desk, "a", "d1")))
    add(project, replace(DIALOGS[0], id="d3"))
    sheet = take(desk, "a")["sheet"]
    desk.look_ahead("a", wire.LookingAhead())
    model.asked.clear()
    following = desk.save("a", as_shown(sheet, advance={"skipped": []}))["next"]["sheet"]
    assert (following["id"], following["proposals"], model.asked) == ("d3", sheet["proposals"], [])


def test_proposals_made_ahead_lapse_with_the_model_the_schema_or_the_labels(desk, project, model, monkeypatch):
    monkeypatch.setattr(ahead, "GRACE_SECONDS", 0.0)

    def is_proposed_anew_after(change):
        desk.look_ahead("a", wire.LookingAhead())
        change()
        model.asked.clear()
        opened(desk, "a", "d2")
        project.store.release("d2", "a")
        return model.asked == ["d2"]

    partly = [Turn("", "", {COLOUR: "red"}), Turn("", "")]
    serve(project, "sdm-1")
    assert not is_proposed_anew_after(lambda: None)
    assert is_proposed_anew_after(lambda: serve(project, "sdm-2"))
    assert is_proposed_anew_after(lambda: desk.save("b", as_shown(opened(desk, "b", "d1"))))
    assert is_proposed_anew_after(lambda: project.store.save_labels("d2", partly, author="b", base_revision=0))


def test_looking_ahead_holds_the_dialog_in_hand_and_no_other(desk, project):
    desk.look_ahead("a", wire.LookingAhead(working_on="d2"))
    assert [dialog.id for dialog in project.store.open_dialogs()] == ["d2"]


def test_a_deleted_dialog_is_said_to_be_gone(desk, project):
    sheet = take(desk, "a")["sheet"]
    project.store.erase(project.store.doomed(["d1"]))
    assert desk.deleted("a", wire.Drafted(ids=["d1", "d2"])) == {"ids": ["d1"]}
    for reply in (desk.save("a", as_shown(sheet)), desk.open_dialog("a", wire.Opening(id="d1"))):
        assert (reply["ok"], reply["gone"]) == (False, True)


def test_a_turn_lists_the_numbers_and_times_that_labels_spell_otherwise():
    [turn] = wire.turns_json(Dialog("d", (Turn("😀 Five of us at 7 pm", "Table 12, 五 seats"),)))
    assert turn["spellings"] == [("Five", "5"), ("7 pm", "19:00"), ("五", "5")]


def colours_offered(desk, who):
    return next(entry["values"] for entry in desk.vocabulary(who)["slots"] if entry["slot"] == "colour")


def test_the_type_ahead_offers_no_value_that_only_one_hidden_labeling_has(desk, project, monkeypatch):
    monkeypatch.setattr(glossary, "LIFE_SECONDS", 0.0)
    add(project, *(replace(DIALOGS[0], id=name) for name in ("d3", "d4")))
    project.store.choose_team(TeamSettings(twice=1.0))
    for name, colour in (("d1", "crimson"), ("d2", "teal"), ("d3", "teal")):
        desk.save("first", as_shown(opened(desk, "first", name), colour))
    assert colours_offered(desk, "b") == ["teal"]

    desk.save("b", as_shown(opened(desk, "b", "d1"), "green"))
    desk.save("first", as_shown(opened(desk, "first", "d4"), "teal"))
    assert colours_offered(desk, "b") == ["teal"]

    [dispute] = project.store.disputes()
    project.store.settle(dispute.other.number, None, author="admin", base_revision=dispute.stored.revision)
    desk.save("first", as_shown(opened(desk, "first", "d4"), "teal", save_id="again"))
    assert colours_offered(desk, "b") == ["crimson", "teal"]


def test_raising_the_share_takes_values_out_of_the_type_ahead_at_once(desk, project):
    desk.save("first", as_shown(opened(desk, "first", "d1"), "crimson"))
    assert colours_offered(desk, "b") == ["crimson"]
    edition = desk.vocabulary("b")["edition"]
    project.store.choose_team(TeamSettings(twice=1.0))
    assert colours_offered(desk, "b") == []
    assert desk.vocabulary("b")["edition"] != edition
