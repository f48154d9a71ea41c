"""A project with a schema and no labels."""

import json

import turnwise
from tests.projects import write_dialogs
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
