"""A project with a schema and no labels."""

import json

import turnwise
from tests.projects import make_project, write_dialogs
from turnwise.engine.runtime.sdm_process import ServedSdm
from turnwise.storage.names import Name
from turnwise.storage.records import Dialog, Slot, Turn


def test_it_is_scored_with_no_training_and_fast_training_has_nothing_to_do(tmp_path):
    texts = "I was born on February 29, 1980", "Thank you."
    labeled = Dialog("test", (Turn(*texts, {Slot("bank", "dob"): "1980-02-29"}),))
    schema, project = tmp_path / "schema.json", tmp_path / "project"
    schema.write_text(json.dumps({"domains": {"bank": {"slots": {"dob": {"spelling": "YYYY-MM-DD"}}}}}))
    raw = write_dialogs(tmp_path / "raw.jsonl", [Dialog("raw", (Turn("Hello", "Hello"),))])
    turnwise.import_files(project, raw, schema=schema)
    assert turnwise.train(project, model="fast")["promoted"] == []
    assert turnwise.evaluate(project, on=write_dialogs(tmp_path / "test.jsonl", [labeled]))["state_edits_saved"] == 1


def test_intents_and_reasons_are_proposed_from_their_names_alone_and_the_page_follows_the_schema(tmp_path):
    dialog = Dialog("raw", (Turn("I have lost my card", "Sorry to hear that."),))
    with make_project(tmp_path, [dialog]) as project:
        page = ServedSdm(project)
        for name in ("change_address", "lost_card"):
            project.store.schema.add_name(Name(intent=name), author="ann")
            project.store.schema.add_name(Name(label="reason", value=name), author="ann")
            [shown] = page.predict(dialog).proposals
    assert (shown.intents, shown.labels) == (("lost_card",), {"reason": "lost_card"})
    assert turnwise.train(project.path, model="fast")["promoted"] == []
    [proposed] = turnwise.propose(project.path, tmp_path / "dialogs.jsonl")
    assert proposed["proposal"]["confidence"]["reason"] == shown.label_odds["reason"]["lost_card"]
