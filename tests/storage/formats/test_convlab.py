import json
from collections import Counter

import pytest

from tests.storage.formats.corpus_samples import UNIFIED_ONTOLOGY, unified_dialog, write_files, write_zip
from tests.storage.samples import dump, exported
from turnwise.storage.errors import BadInput
from turnwise.storage.formats import read_dialogs
from turnwise.storage.formats.spellings import right_spellings
from turnwise.storage.importing import import_files
from turnwise.storage.records import Act, Slot

PRICE = Slot("cafe", "price range")


@pytest.fixture
def corpus(tmp_path):
    dialogs = [unified_dialog(number, split) for number, split in enumerate(["train", "validation", "test"])]
    files = {"data/CafesDB.json": [{"name": "Bean", "pricerange": "cheap"}], "data/ontology.json": UNIFIED_ONTOLOGY}
    return write_zip(tmp_path / "data.zip", files | {"data/dialogues.json": dialogs})


def test_the_corpus_keeps_its_splits_and_brings_its_ontology_and_table(project, corpus):
    report = import_files(project, [corpus])
    assert (report.notes, report.tables) == ((), {"cafe": 1})
    dialogs = list(project.store.dialogs.iterate())
    assert [(each.id, each.split) for each in dialogs] == [
        ("cafes-0", "train"),
        ("cafes-1", "dev"),
        ("cafes-2", "test"),
    ]
    [turn] = dialogs[0].turns
    assert turn.state == {PRICE: "secret"}
    assert turn.acts == (Act("cafe", "inform", "name", "Bean"), Act("cafe", "request", "area"))
    schema = project.store.ontology().schema
    assert schema.slots.keys() == {PRICE, Slot("cafe", "area")}
    assert (schema.slots[PRICE].column, schema.slots[PRICE].open) == ("pricerange", False)
    assert schema.roles["nooffer"] == "cannot_help"


def test_a_table_that_came_along_never_replaces_the_users(project, corpus, tmp_path):
    import_files(project, [], tables=write_files(tmp_path, {"cafe.csv": "name\nMine\n"}) / "cafe.csv")
    assert import_files(project, [corpus]).tables == {}
    assert project.store.ontology().tables == {"cafe": [{"name": "Mine"}]}


def test_goals_and_user_acts_are_exported_again_or_dropped_with_the_labels(project, corpus, tmp_path):
    import_files(project, [corpus])
    first, original = json.loads(exported(project, "convlab"))[0], unified_dialog()
    assert first["goal"] == original["goal"]
    assert first["turns"][0]["dialogue_acts"]["categorical"] == original["turns"][0]["dialogue_acts"]["categorical"]
    (tmp_path / "out.jsonl").write_text(exported(project))
    for source in (corpus, tmp_path / "out.jsonl"):
        import_files(tmp_path / source.stem, [source], labeled=0)
        assert "secret" not in "".join(dump(tmp_path / source.stem))


def test_moving_test_dialogs_into_training_is_pointed_out(project, corpus):
    [note] = import_files(project, [corpus], split="train").notes
    assert "mark 1 dialog as test" in note


def test_an_unknown_split_is_refused_and_not_guessed(tmp_path):
    with pytest.raises(BadInput, match="dialog 'cafes-0'.*not 'holdout'"):
        list(read_dialogs(write_files(tmp_path, {"d.json": [unified_dialog(0, "holdout")]}) / "d.json"))


def test_a_bar_joins_the_spellings_of_one_value_on_the_way_in_and_out(project, tmp_path):
    dialog = unified_dialog()
    first, answer = dialog["turns"]
    first["state"] = {"cafe": {"time": "seven"}}
    answer["dialogue_acts"]["non-categorical"][0]["value"] = "The Bean|Bean"
    dialog["turns"] += [first | {"state": {"cafe": {"time": "7 pm|seven", "area": "a|b"}}}]
    import_files(project, [write_files(tmp_path, {"d.json": [dialog]}) / "d.json"])
    [stored] = project.store.dialogs.iterate()
    assert stored.turns[0].acts[0].value == "Bean"
    assert stored.turns[1].state == {("cafe", "time"): "seven", ("cafe", "area"): "a"}
    (tmp_path / "out.json").write_text(text := exported(project, "convlab"))
    assert json.loads(text)[0]["turns"][2]["state"] == {"cafe": {"area": "a|b", "time": "seven|7 pm"}}
    [again] = read_dialogs(tmp_path / "out.json")
    assert right_spellings(again.turns[1].state, again.turns[1].extra) == {
        ("cafe", "time"): ["seven", "7 pm"],
        ("cafe", "area"): ["a", "b"],
    }


def test_a_corpus_converted_from_schema_guided_keeps_its_intents(tmp_path):
    dialog = unified_dialog()
    dialog["turns"][0]["active_intent"] = {"cafe": "FindCafe", "inn": "NONE"}
    [read] = read_dialogs(write_files(tmp_path, {"d.json": [dialog]}) / "d.json")
    assert read.turns[0].intents == ("FindCafe",)


def test_camrests_first_fifty_are_training_dialogs(project, corpora):
    report = import_files(project, [corpora / "camrest/data.zip"], labeled=50)
    assert report.tables == {"restaurant": 110}
    assert Counter((dialog.split, dialog.labeled) for dialog in project.store.dialogs.iterate()) == {
        ("train", True): 50,
        ("train", False): 356,
        ("dev", False): 135,
        ("test", False): 135,
    }


def test_a_native_schema_that_lists_intents_is_not_taken_for_an_ontology(project, tmp_path):
    schema = {"domains": {"inn": {"slots": {"area": {"values": ["north"]}}}}, "intents": {"book": {}}}
    import_files(project, [], schema=write_files(tmp_path, {"s.json": schema}) / "s.json")
    assert project.store.ontology().schema.slots[Slot("inn", "area")].values == ("north",)
