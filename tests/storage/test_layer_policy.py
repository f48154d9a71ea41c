import pytest

from tests.storage.samples import record, request
from turnwise.storage.errors import BadInput
from turnwise.storage.names import Name
from turnwise.storage.project import Project
from turnwise.storage.records import Labels


def statuses(store):
    return [store.dialogs.get(dialog.id).status for dialog in store.dialogs.iterate()]


@pytest.mark.parametrize(
    ("dialog", "wanted", "status"),
    [
        (record("a"), "state acts intents labels", "unlabeled"),
        (request("a"), "state intents labels", "unlabeled"),
        (record("a", area="north"), "state acts", "labeled"),
        (request("a", "lost"), "labels", "labeled"),
        (
            {"id": "a", "labels": {"why": "x"}, "turns": [{"user": "Hi", "state": {}}, {"user": "So"}]},
            "state labels",
            "partial",
        ),
        (request("a", "lost", "ask"), "intents labels", "labeled"),
        (
            {"id": "a", "turns": [{"user": "Hi", "state": {}}, {"user": "So", "intents": []}]},
            "state intents",
            "partial",
        ),
    ],
)
def test_a_project_wants_the_layers_that_it_came_with_or_all_that_make_sense(store, add, dialog, wanted, status):
    assert add(dialog).totals.labeled == (status == "labeled")
    assert (store.layers.wanted(), statuses(store)) == (tuple(wanted.split()), [status])


def test_the_first_labels_of_a_raw_project_hide_no_layer_and_a_declaration_adds_one(store, add):
    add(request("a"))
    store.bulk.accept("reason", {"a": "lost"}, author="bo")
    assert store.layers.wanted() == ("state", "intents", "labels")
    store.schema.add_name(Name("inn", "ask", ""), author="bo")
    assert store.layers.wanted() == ("state", "acts", "intents", "labels")


@pytest.mark.parametrize(("layer", "saved"), [("labels", {"labels": {}}), ("intents", {"turns": [Labels(intents=())]})])
def test_a_dialog_leaves_the_queue_once_it_has_the_main_layer(store, add, layer, saved):
    add(record("a", area="north"))
    store.layers.choose([layer])
    stored = store.queue.lease_next("ann").stored
    assert stored.status == "partial"
    store.revisions.save("a", **{"turns": stored.dialog.turns} | saved, author="ann", base_revision=stored.revision)
    assert store.queue.lease_next("ann").all_done


def test_statuses_follow_the_file_and_the_automatic_choice_comes_back(project, store, add):
    add(record("states", area="north"), request("reason", "lost"))
    assert statuses(store) == ["labeled", "partial"]
    store.layers.choose(["labels"])
    settings = project.path / "turnwise.toml"
    assert statuses(store) == ["partial", "labeled"] and settings.read_text().count('layers = ["labels"]') == 1
    settings.write_text("[labeling]\nlayers = ['intents', 'labels']")
    with Project.open(project.path):
        assert statuses(store) == ["partial", "partial"]
    store.layers.choose([])
    assert (store.layers.chosen(), statuses(store)) == ((), ["labeled", "partial"])


@pytest.mark.parametrize("value", ['["moods"]', '"state"'])
def test_an_unknown_layer_is_refused_with_the_known_ones(project, store, value):
    with pytest.raises(BadInput, match="state, acts, intents, labels"):
        store.layers.choose(["moods"])
    (project.path / "turnwise.toml").write_text(f"[labeling]\nlayers = {value}")
    with pytest.raises(BadInput, match="labeling.layers must be a list of some of .*intents"):
        Project.open(project.path)
