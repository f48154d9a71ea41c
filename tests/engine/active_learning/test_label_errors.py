import pytest

from turnwise.engine.active_learning.label_errors import disagreements
from turnwise.storage.records import Act, Dialog, Intent, LabelName, Proposal, Provenance, Slot, Turn

AREA = Slot("inn", "area")
BYE, RARE = Act("general", "bye"), Act("inn", "joke")


def state(value):
    return None if value is None else {AREA: value} if value else {}


def check(labels, proposed, *, acts=(BYE,), odds=0.99, said=""):
    """What is listed for one dialog, beside 99 on which the model is right."""

    def pair(name, labels, proposed, acts):
        dialog = Dialog(name, tuple(Turn(said, "", state(value), acts) for value in labels))
        sure = {BYE.key: 0.99}
        return dialog, [Proposal(state(v), (BYE,), "", odds, {AREA: odds} if v else {}, sure) for v in proposed]

    pairs = [pair(str(number), ["west"], ["West "], (BYE,)) for number in range(99)]
    pairs.append(pair("it", labels, proposed, acts))
    found = disagreements([dialog for dialog, _ in pairs], {dialog.id: proposals for dialog, proposals in pairs})
    assert [id for id in found if found[id]] in ([], ["it"])
    return [(each.turn, each.labeled, each.proposed) for each in found["it"]]


@pytest.mark.parametrize(
    ("labels", "proposed", "listed"),
    [
        (["", "east", "east", "east"], ["", "north", "north", "north"], [(1, "east", "north")]),
        (["", "", "north"], ["north", "", ""], [(0, "", "north")]),
        (["", "", ""], ["north", "", "south"], [(0, "", "north"), (2, "", "south")]),
        (["east", "west", "east"], ["north", "west", "north"], [(0, "east", "north"), (2, "east", "north")]),
        (["", "east", "east"], ["", "", "east"], [(1, "east", "")]),
        ([None, "east"], ["east", "east"], []),
    ],
)
def test_one_error_is_listed_once_where_it_begins(labels, proposed, listed):
    assert check(labels, proposed) == listed


def test_an_unsure_model_is_not_heard():
    assert check(["east"], ["north"], odds=0.75) == []


def test_a_value_that_was_said_is_not_suspect_just_because_the_model_overlooked_it():
    assert check(["east"], [""], said="In the East, please") == check(["dontcare"], [""]) == []
    assert check(["east"], ["north"], said="North, not east") == [(0, "east", "north")]


def test_a_missing_act_is_listed_but_not_one_that_the_model_never_learned():
    assert check(["east"], ["east"], acts=(RARE,)) == [(0, "", "present")]
    assert check(["east"], ["east"], acts=None) == []


def test_a_wrong_intent_and_a_wrong_dialog_label_are_listed_unless_accepted_in_bulk():
    def dialog(name, intent, reason, stamp=None):
        return Dialog(name, (Turn("", "", intents=(intent,)),), labels={"book": reason}, stamp=stamp)

    odds = {"book": {"trip": 0.95, "refund": 0.05}}
    sure = Proposal({}, (), "", 1.0, intents=("book",), intent_confidence={"book": 0.9}, label_odds=odds)
    dialogs = [dialog(str(number), "book", "trip") for number in range(50)]
    dialogs += [dialog("wrong", "thank", "refund"), dialog("bulk", "book", "refund", Provenance("", "", ("book",)))]
    found = disagreements(dialogs, {each.id: [sure] for each in dialogs})
    assert [id for id in found if found[id]] == ["wrong"]
    assert [(type(each.subject), *each.subject, each.labeled, each.proposed) for each in found["wrong"]] == [
        (LabelName, "book", "refund", "trip"),
        (Intent, "book", "", "present"),
    ]
