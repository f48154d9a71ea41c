import pytest

from tests.storage.formats.corpus_samples import guided_user, write_files, write_zip
from turnwise.storage import limits
from turnwise.storage.errors import BadInput
from turnwise.storage.formats import read_dialogs
from turnwise.storage.importing import import_files
from turnwise.storage.records import Act, Slot, nest

ACTS = {
    "0": {"dialog_act": {"Train-Inform": [["leaveat", "8:30"]]}, "span_info": []},
    "1": {"dialog_act": {"Train-Request": [["bookpeople", "?"]]}, "span_info": []},
    "3": {"dialog_act": {"general-bye": [["none", "none"]]}, "span_info": []},
}
SCHEMA = [
    {
        "service_name": service,
        "slots": [
            {"name": f"{service}-{name}", "description": f"The {name}", "is_categorical": False} for name in names
        ],
    }
    for service, names in {"train": ("leaveat", "bookpeople"), "hotel": ("bookday",)}.items()
]


def dialog(name):
    messages = [
        guided_user("A train at 8:30", hotel={}, train={"train-leaveat": ["8:30"]}),
        {"speaker": "SYSTEM", "utterance": "For how many?", "frames": []},
        guided_user("Two", hotel={}, train={"train-leaveat": ["08:30", "8:30"], "train-bookpeople": ["2"]}),
        {"speaker": "SYSTEM", "utterance": "Booked. Bye", "frames": []},
    ]
    turns = [message | {"turn_id": str(number)} for number, message in enumerate(messages)]
    return {"dialogue_id": name, "services": ["train"], "turns": turns}


def corpus(**changes):
    files = {f"M/{split}/dialogues_001.json": [dialog(f"{split}.json")] for split in ("dev", "test", "train")}
    acts = {"train.json": ACTS, "dev.json": ACTS} | changes
    readme = "User: what is this?\nSystem: a corpus.\n"
    return files | {"M/dialog_acts.json": acts, "M/schema.json": SCHEMA, "M/README.md": readme}


@pytest.mark.parametrize("pack", [write_zip, write_files])
def test_the_corpus_brings_its_splits_acts_and_schema_under_the_names_of_2_1(project, tmp_path, pack):
    import_files(project, [pack(tmp_path / "corpus", corpus())])
    train, dev, test = project.store.dialogs.iterate()
    assert [(each.id, each.split) for each in (train, dev, test)] == [
        (f"{s}.json", s) for s in ("train", "dev", "test")
    ]
    assert [nest(turn.state) for turn in dev.turns] == [
        {"train": {"leaveat": "8:30"}},
        {"train": {"leaveat": "8:30", "people": "2"}},
    ]
    assert [turn.acts for turn in dev.turns] == [(Act("train", "request", "people"),), (Act("general", "bye"),)]
    assert [turn.acts for turn in test.turns] == [None, None]
    slots = project.store.ontology().schema.slots
    assert slots.keys() == {("train", "leaveat"), ("train", "people")}
    leave = slots[Slot("train", "leaveat")]
    assert (leave.kind, leave.match, leave.description) == ("time", "at_least", "The leaveat")


def test_one_file_alone_has_no_split_and_says_where_its_acts_are(project, tmp_path):
    path = write_files(tmp_path, corpus()) / "M/test/dialogues_001.json"
    assert next(read_dialogs(path)).split is None
    [note] = import_files(project, [path]).notes
    assert "dialog_acts.json" in note


def test_its_schema_alone_declares_the_same_names(project, tmp_path):
    import_files(project, [], schema=write_files(tmp_path, {"s.json": SCHEMA}) / "s.json")
    assert project.store.ontology().schema.slots.keys() == {("train", "leaveat"), ("train", "people"), ("hotel", "day")}


def test_a_bad_act_is_refused_by_dialog_and_message(tmp_path):
    path = write_zip(tmp_path / "c.zip", corpus(**{"dev.json": {"1": {"dialog_act": {"Train-Inform": ["day"]}}}}))
    with pytest.raises(BadInput, match="dialog 'dev.json': message 2: its entry in the acts file: .* pairs"):
        list(read_dialogs(path))


def test_acts_that_would_fill_the_memory_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "ACTS_FILE_BYTES", 600)
    with pytest.raises(BadInput, match=r"dialog_acts.json\), line \d+: the acts pass the limit"):
        list(read_dialogs(write_zip(tmp_path / "c.zip", corpus())))
