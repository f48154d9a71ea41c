import pytest

from tests.storage.samples import AREA, record
from turnwise.storage.db.search import Filter
from turnwise.storage.errors import BadInput
from turnwise.storage.names import Name
from turnwise.storage.records import Act, Labels, Slot

STARS = Slot("inn", "stars")
INFORM, BYE = Act("inn", "inform", "area", "north"), Act("general", "bye", "", "")
WHOLE = Labels({AREA: "north", STARS: "4"}, (INFORM, BYE))


@pytest.mark.parametrize(
    ("name", "state", "acts"),
    [
        (Name.of(AREA), {STARS: "4"}, (BYE,)),
        (Name.of(AREA, "north"), {STARS: "4"}, (Act("inn", "inform", "area", ""), BYE)),
        (Name(act="bye"), WHOLE.state, (INFORM,)),
        (Name("inn"), {}, (BYE,)),
    ],
)
def test_the_labels_of_a_removed_name_are_found_and_cleared_and_stay_in_the_history(store, add, name, state, acts):
    add(record("used"), record("other"))
    store.revisions.save("used", [WHOLE], author="ann", base_revision=0, blind=True)
    store.revisions.save("other", [Labels({}, ())], author="ann", base_revision=0)
    with pytest.raises(BadInput, match="Remove it"):
        store.schema.clear_labels(name, author="boss")
    store.schema.remove_name(name)
    assert [found.dialog.id for found in store.search.find(Filter(uses=name)).rows] == ["used"]

    assert store.schema.clear_labels(name, author="boss") == 1
    [turn] = store.dialogs.get("used").dialog.turns
    assert (turn.state, turn.acts, turn.stamp.author) == (state, acts, "ann")
    before, after = store.revisions.history("used")
    assert (before.turns[0].state, before.turns[0].acts) == (WHOLE.state, WHOLE.acts)
    assert (after.kind, after.author, after.blind) == ("clear", "boss", True)
    assert store.schema.usage().labels[name] == store.search.find(Filter(uses=name)).total == 0
    assert store.schema.clear_labels(name, author="boss") == 0


def test_finding_by_name_combines_with_words_and_with_any_spelling_of_a_person(store, add):
    add(record("a"), record("b"), record("c"))
    store.revisions.save("a", [WHOLE], author="Ann", base_revision=0)
    store.revisions.save("b", [Labels({STARS: "5"})], author="ann", base_revision=0)

    def ids(**parts):
        return [found.dialog.id for found in store.search.find(Filter(**parts)).rows]

    assert store.search.labelers() == ["Ann"]
    assert ids(uses=Name("inn")) == ids(annotator="ANN") == ["a", "b"]
    assert ids(uses=Name.of(STARS, "5"), annotator="Ann") == ids(uses=Name("inn"), text="for b") == ["b"]
