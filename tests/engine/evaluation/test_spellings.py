import json
from dataclasses import replace

import pytest

from turnwise.engine.evaluation.end_to_end.multiwoz import MultiwozScorer
from turnwise.engine.evaluation.end_to_end.outputs import Output
from turnwise.engine.evaluation.end_to_end.turns import AnswerScorer
from turnwise.engine.evaluation.labels import score
from turnwise.storage.formats import drop_labels, read_dialogs
from turnwise.storage.importing import import_files
from turnwise.storage.project import Project
from turnwise.storage.records import Proposal, Slot
from turnwise.storage.schema import Ontology

SPELLINGS = ["Ely", "the town of Ely"]


def framed(service, slot, **numbered):
    frame = {"service": service, "state": {"slot_values": {slot: SPELLINGS}}}
    turns = [{"speaker": "USER", "utterance": "To Ely", "frames": [frame], **numbered}]
    return [{"dialogue_id": "d", "turns": [*turns, {"speaker": "SYSTEM", "utterance": "Fine", "frames": []}]}]


ANSWER = {"text": "Fine", "metadata": {"taxi": {"semi": {"destination": SPELLINGS}}}}
FILES = {
    "Schema-Guided": framed("Rides_1", "destination"),
    "MultiWOZ 2.2": framed("taxi", "taxi-destination", turn_id="0"),
    "MultiWOZ 2.2 in 2.1's shape": {"d": {"goal": {"taxi": {"info": {}}}, "log": [{"text": "To Ely"}, ANSWER]}},
}


@pytest.fixture(params=FILES)
def file(request, tmp_path):
    (path := tmp_path / "dialogs.json").write_text(json.dumps(FILES[request.param]))
    return path


def scored(dialog, value):
    proposals = [[Proposal(dict.fromkeys(dialog.turns[0].state, value), (), "test", 1.0)]]
    scores = score([dialog], proposals, proposals)
    return scores.joint_goal_accuracy, scores.slot_f1, scores.edits_saved


def relabeled(dialog, state):
    return replace(dialog, turns=(replace(dialog.turns[0], state=state),))


def test_accuracy_takes_any_listed_spelling_and_edits_only_the_label(file, tmp_path):
    with Project.create(tmp_path / "project") as project:
        import_files(project, [file], split="test")
        for dialog in (*read_dialogs(file), project.store.dialogs.get("d").dialog):
            assert scored(dialog, "The town of Ely") == (1, 1, 0)
            assert scored(dialog, "Ely") == (1, 1, 1)
            assert scored(dialog, "York") == (0, 0, 0)


def test_another_systems_outputs_may_use_any_listed_spelling(file):
    (dialog,) = dialogs = list(read_dialogs(file))
    scorers = [AnswerScorer(dialogs), *([MultiwozScorer(dialogs, Ontology())] if dialog.meta else [])]
    for scorer in scorers:
        for value, right in ((SPELLINGS[1], 1), ("York", 0)):
            outputs = [[Output("Fine", dict.fromkeys(dialog.turns[0].state, value))]]
            assert scorer.tally(outputs)[0]["right_states"] == right


def test_a_correction_ends_the_spellings_standing_and_a_rename_does_not(file):
    (dialog,) = read_dialogs(file)
    (slot,) = dialog.turns[0].state
    assert scored(relabeled(dialog, {slot: "York"}), SPELLINGS[1])[0] == 0
    assert scored(relabeled(dialog, {slot: SPELLINGS[1]}), SPELLINGS[0])[0] == 0
    assert scored(relabeled(dialog, {Slot("cab", "to"): "Ely"}), SPELLINGS[1])[0] == 1


def test_a_dialog_without_its_labels_keeps_no_spellings(file):
    assert [drop_labels(dialog).turns[0].extra for dialog in read_dialogs(file)] == [{}]
