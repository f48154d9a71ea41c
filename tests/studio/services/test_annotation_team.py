"""The desk's part in a team's work: blind and second labelings, flags, new names, and proposals made ahead."""

from dataclasses import replace

import pytest

from tests.projects import write_dialogs
from tests.studio.services.test_annotation import COLOUR, AlwaysBlueThenSmall, chips, proposed, saving, take
from tests.studio.web.sample import DIALOGS
from turnwise.engine.serving.checkpoints import Checkpoints
from turnwise.storage.errors import BadInput
from turnwise.storage.importing import import_files
from turnwise.storage.names import Name
from turnwise.storage.records import Act, Dialog, Turn
from turnwise.storage.settings import TeamSettings
from turnwise.studio.services import autocomplete, editor_messages
from turnwise.studio.services.annotation import AnnotationService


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
    project.store.schema.let_annotators_extend(True)
    return AnnotationService(project, model, lambda who: who == "admin")


def opened(desk, who, dialog_id):
    return desk.open_dialog(who, editor_messages.OpenRequest(id=dialog_id))["sheet"]


def as_shown(sheet, colour="red", **fields):
    return saving(sheet, colour, **{"blind": sheet["blind"], "second": sheet["second"], **fields})


def look_ahead(desk, dialog_id="d1", **fields):
    return desk.look_ahead("a", editor_messages.PrefetchRequest(id=dialog_id, **fields))


def add(project, *dialogs):
    import_files(project.path, [write_dialogs(project.path.parent / "more.jsonl", dialogs)])


def serve(project, name):
    project.checkpoints.mkdir(exist_ok=True)
    Checkpoints(project.checkpoints).update(lambda serving: replace(serving, sdm=name))


def test_a_blind_dialog_gets_no_proposals_at_any_step_and_is_stored_as_blind(desk, project, model):
    add(project, replace(DIALOGS[0], id="held", split="test"))
    project.store.overlap.choose(TeamSettings(blind="test"))
    serve(project, "sdm-1")
    look_ahead(desk)
    sheet = opened(desk, "a", "held")
    assert (sheet["blind"], sheet["proposals"], proposed(desk, sheet)["proposals"]) == (True, [], [])
    assert model.asked == ["d1", "d2"]
    desk.save("a", as_shown(sheet))
    assert project.store.revisions.history("held")[0].blind


def test_labels_made_from_proposals_are_not_stored_as_blind(desk, project):
    sheet = take(desk, "a")["sheet"]
    desk.save("a", as_shown(sheet | proposed(desk, sheet), blind=True))
    assert not project.store.revisions.history("d1")[0].blind


def test_a_second_labeler_is_sent_nothing_of_the_first_ones_work(desk, project):
    project.store.overlap.choose(TeamSettings(twice=1.0))
    desk.save("first", as_shown(take(desk, "first")["sheet"], "crimson"))
    number = project.store.flags.add("d1", "first", "I chose crimson")
    project.store.flags.resolve(number, "admin", "Yes, crimson")
    for sheet in (take(desk, "b")["sheet"], opened(desk, "b", "d1")):
        assert (sheet["id"], sheet["second"], sheet["proposals"], sheet["labeled_by"]) == ("d1", True, [], "")
        assert "crimson" not in str(sheet)
    assert proposed(desk, sheet) == {"proposals": []}
    desk.save("b", as_shown(sheet, "green"))
    labelings = [(each.kind, each.labels[0].state[COLOUR]) for each in project.store.revisions.history("d1")]
    assert labelings == [("save", "crimson"), ("second", "green")]


def test_a_flagged_dialog_leaves_the_queue_until_its_author_or_an_admin_resolves_it(desk):
    take(desk, "a")
    [flag] = desk.flag("a", editor_messages.FlagRequest(id="d1", comment="Two bikes?", turn=1))["flags"]
    assert (flag["author"], flag["turn"], flag["comment"]) == ("a", 1, "Two bikes?")
    empty = take(desk, "b", "d2")["empty"]
    assert empty["advice"] == "A reviewer has to resolve the flags on 1 dialog. You skipped 1 dialog."
    resolving = editor_messages.ResolveRequest(id="d1", number=flag["number"])
    with pytest.raises(BadInput, match="Only an admin"):
        desk.resolve("b", resolving)
    assert desk.resolve("A", resolving) == {"flags": []}
    assert take(desk, "a")["sheet"]["id"] == "d1"


def test_new_names_are_an_admins_to_add_and_new_values_anyones(desk, project):
    project.store.schema.let_annotators_extend(False)
    assert [desk.vocabulary(who)["may_extend"] for who in ("a", "admin")] == [False, True]
    with pytest.raises(BadInput, match="Only an admin can add bike · colour, bike · size"):
        desk.save("a", as_shown(opened(desk, "a", "d1")))
    assert project.store.revisions.history("d1") == []
    desk.save("admin", as_shown(opened(desk, "admin", "d2")))
    desk.save("a", as_shown(opened(desk, "a", "d1"), "teal"))
    assert project.store.dialogs.get("d1").dialog.turns[0].state == {COLOUR: "teal"}


def test_anyone_may_combine_known_names_into_an_act(desk, project):
    def save_act(who, dialog_id, act, slot):
        acts = [{"domain": "bike", "act": act, "slot": slot, "value": ""}]
        labels = [{"state": chips(colour="red", size="small"), "acts": acts}] * 2
        desk.save(who, as_shown(opened(desk, who, dialog_id), labels=labels))

    project.store.schema.let_annotators_extend(False)
    save_act("admin", "d1", "request", "size")
    for act, slot in (("offer", "size"), ("request", "price")):
        with pytest.raises(BadInput, match=f"Only an admin can add bike · {act} · {slot}"):
            save_act("a", "d2", act, slot)
    save_act("a", "d2", "request", "colour")
    assert project.store.dialogs.get("d2").dialog.turns[0].acts == (Act("bike", "request", "colour"),)


def test_a_save_brings_the_next_dialog_without_asking_a_model(desk, project, model):
    serve(project, "sdm-1")
    desk.save("a", as_shown(opened(desk, "a", "d1")))
    add(project, replace(DIALOGS[0], id="d3"))
    sheet = take(desk, "a")["sheet"]
    look_ahead(desk)
    model.asked.clear()
    following = desk.save("a", as_shown(sheet, advance={"skipped": []}))["next"]["sheet"]
    assert (following["id"], len(following["proposals"]), model.asked) == ("d3", 2, [])


def test_a_save_waits_for_no_model_when_nothing_is_prepared(desk, model):
    following = desk.save("a", as_shown(take(desk, "a")["sheet"], advance={}))["next"]["sheet"]
    assert (following["id"], following["proposals"], following["wants_proposals"], model.asked) == ("d2", [], True, [])


def test_proposals_made_ahead_lapse_with_the_model_the_schema_the_labels_or_a_deletion(desk, project):
    def is_proposed_anew_after(change):
        look_ahead(desk)
        change()
        sheet = opened(desk, "a", "d2")
        project.store.queue.release("d2", "a")
        return sheet["proposals"] == []

    partly = [Turn("", "", {COLOUR: "red"}), Turn("", "")]
    serve(project, "sdm-1")
    assert not is_proposed_anew_after(lambda: None)
    assert is_proposed_anew_after(lambda: serve(project, "sdm-2"))
    assert is_proposed_anew_after(lambda: desk.save("b", as_shown(opened(desk, "b", "d1"))))
    assert is_proposed_anew_after(lambda: project.store.revisions.save("d2", partly, author="b", base_revision=0))
    assert is_proposed_anew_after(lambda: project.store.deletions.delete(project.store.deletions.targets(["d1"])))


def test_looking_ahead_holds_the_dialog_in_hand_and_no_other(desk, project):
    look_ahead(desk, "d2", renews=True)
    assert [dialog.id for dialog in project.store.queue.open_dialogs()] == ["d2"]


def test_a_deleted_dialog_is_said_to_be_gone(desk, project):
    sheet = take(desk, "a")["sheet"]
    project.store.deletions.delete(project.store.deletions.targets(["d1"]))
    for reply in (
        desk.save("a", as_shown(sheet)),
        desk.open_dialog("a", editor_messages.OpenRequest(id="d1")),
        look_ahead(desk),
    ):
        assert (reply["ok"], reply["gone"]) == (False, True)


def test_labels_are_not_saved_on_another_text_that_has_taken_the_id(desk, project):
    sheet = take(desk, "a")["sheet"]
    project.store.deletions.delete(project.store.deletions.targets(["d1"]))
    add(project, Dialog("d1", (Turn("A green van", "Why?"), Turn("No", "Bye"))))
    assert desk.save("a", as_shown(sheet))["gone"]
    assert project.store.revisions.history("d1") == []


def test_a_former_name_is_never_stored_as_another_unseen(desk, project):
    desk.save("a", as_shown(opened(desk, "a", "d1"), "crimson"))
    project.store.schema.rename(Name.of(COLOUR, "crimson"), Name.of(COLOUR, "red"), author="admin")
    assert desk.save("a", as_shown(opened(desk, "a", "d2"), "crimson"))["renamed"]
    assert project.store.revisions.history("d2") == []


def test_drafts_are_their_authors_alone_keep_the_newest_and_go_with_their_dialog(desk, project):
    def keep(time, body, dialog_id="d1"):
        change = editor_messages.DraftChange(id=dialog_id, name=f"tab:{dialog_id}", time=time, body=body)
        return desk.keep_drafts("a", editor_messages.Drafting(changes=[change]))["draft_names"]

    assert keep(2, {"said": "new"}) == keep(1, {"said": "old"}) == keep(3, {}, "absent") == ["tab:d1"]
    assert [opened(desk, who, "d1")["drafts"] for who in "Ab"] == [[{"said": "new", "name": "tab:d1"}], []]
    assert keep(0, None) == []
    keep(4, {"said": "Zqxjkv"})
    project.store.deletions.delete(project.store.deletions.targets(["d1"]))
    assert keep(5, {"said": "Zqxjkv"}) == []
    assert not any(b"Zqxjkv" in file.read_bytes() for file in project.path.glob("turnwise.db*"))


def test_an_admin_gives_back_a_second_labeling_and_then_sees_the_first(desk, project):
    project.store.overlap.choose(TeamSettings(twice=1.0))
    desk.save("first", as_shown(take(desk, "first")["sheet"], "crimson"))
    assert take(desk, "admin")["sheet"]["may_give_back"]
    desk.give_back("admin", editor_messages.OpenRequest(id="d1"))
    assert "crimson" in str(opened(desk, "admin", "d1")["turns"])
    assert take(desk, "admin")["sheet"]["id"] == "d2"
    sheet = take(desk, "b")["sheet"]
    assert (sheet["id"], sheet["second"], sheet["may_give_back"]) == ("d1", True, False)
    with pytest.raises(BadInput, match="Only an admin"):
        desk.give_back("b", editor_messages.OpenRequest(id="d1"))


def test_a_customers_own_value_is_sent_only_with_a_dialog_that_says_it(desk, project):
    add(project, Dialog("d3", (Turn("It is Xy71, I think", "Thanks"), Turn("Bye", "Bye"))))
    desk.save("a", as_shown(opened(desk, "a", "d1"), "xy71"))
    assert "xy71" not in str([desk.vocabulary("b"), opened(desk, "b", "d2")])
    assert chips(colour="xy71")[0] in opened(desk, "b", "d3")["mentioned"]
    project.store.deletions.delete(project.store.deletions.targets(["d1"]))
    assert opened(desk, "b", "d3")["mentioned"] == []


def test_a_turn_lists_the_numbers_and_times_that_labels_spell_otherwise():
    [turn] = editor_messages.turns_json(Dialog("d", (Turn("😀 Five of us at 7 pm", "Table 12, 五 seats"),)))
    assert turn["spellings"] == [("Five", "5"), ("7 pm", "19:00"), ("五", "5")]


@pytest.fixture
def public_slots(monkeypatch):
    """As in a project with labels enough to show that its slots' values repeat."""
    monkeypatch.setattr(autocomplete, "private_slots", lambda *_: frozenset())


def colours_offered(desk, who):
    return next(entry["values"] for entry in desk.vocabulary(who)["slots"] if entry["slot"] == "colour")


@pytest.mark.usefixtures("public_slots")
def test_the_type_ahead_offers_no_value_that_only_one_hidden_labeling_has(desk, project, monkeypatch):
    monkeypatch.setattr(autocomplete, "LIFE_SECONDS", 0.0)
    add(project, *(replace(DIALOGS[0], id=name) for name in ("d3", "d4")))
    project.store.overlap.choose(TeamSettings(twice=1.0))
    for name, colour in (("d1", "crimson"), ("d2", "teal"), ("d3", "teal")):
        desk.save("first", as_shown(opened(desk, "first", name), colour))
    assert colours_offered(desk, "b") == ["teal"]

    desk.save("b", as_shown(opened(desk, "b", "d1"), "green"))
    desk.save("first", as_shown(opened(desk, "first", "d4"), "teal"))
    assert colours_offered(desk, "b") == ["teal"]

    [dispute] = project.store.adjudication.disputes()
    project.store.adjudication.settle(dispute.other.number, None, author="admin", base_revision=dispute.stored.revision)
    desk.save("first", as_shown(opened(desk, "first", "d4"), "teal", save_id="again"))
    assert colours_offered(desk, "b") == ["crimson", "teal"]


@pytest.mark.usefixtures("public_slots")
def test_raising_the_share_takes_values_out_of_the_type_ahead_at_once(desk, project):
    desk.save("first", as_shown(opened(desk, "first", "d1"), "crimson"))
    assert colours_offered(desk, "b") == ["crimson"]
    edition = desk.vocabulary("b")["edition"]
    project.store.overlap.choose(TeamSettings(twice=1.0))
    assert colours_offered(desk, "b") == []
    assert desk.vocabulary("b")["edition"] != edition
