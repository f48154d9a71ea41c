import pytest

from tests.storage.formats.corpus_samples import GUIDED_SCHEMA, guided_dialog, guided_user, write_files, write_zip
from tests.storage.samples import dump
from turnwise.storage import limits
from turnwise.storage.errors import BadInput
from turnwise.storage.formats import read_dialogs
from turnwise.storage.importing import import_files
from turnwise.storage.records import Act, Slot, nest
from turnwise.storage.schema import SlotSpec

SEATS = Slot("Ferries_1", "seats")


def read(tmp_path, *dialogs):
    return list(read_dialogs(write_files(tmp_path, {"d.json": list(dialogs)}) / "d.json"))


def test_a_service_carries_on_and_a_slot_keeps_its_spelling_while_it_is_listed(tmp_path):
    [dialog] = read(tmp_path, guided_dialog())
    assert [nest(turn.state) for turn in dialog.turns] == [
        {"Ferries_1": {"leave_time": "seven", "seats": "2"}},
        {"Ferries_1": {"leave_time": "seven", "berth": "secret"}},
        {"Ferries_1": {"leave_time": "seven", "berth": "secret"}, "Inns_1": {"city": "Oban"}},
        {"Ferries_1": {"leave_time": "8 pm"}, "Inns_1": {"city": "Oban"}},
    ]
    assert [turn.acts for turn in dialog.turns] == [
        (Act("Ferries_1", "request", "berth", "Deck"), Act("Ferries_1", "request", "berth", "Cabin")),
        (Act("Ferries_1", "req_more"),),
        (Act("Inns_1", "inform_count", "count", "3"),),
        (),
    ]
    assert (dialog.id, dialog.meta) == ("9_00001", {"services": ["Ferries_1", "Inns_1"]})


def test_messages_in_a_row_join_and_empty_frames_are_no_labels(tmp_path):
    said = [("SYSTEM", "Hello"), ("USER", "Hi"), ("USER", "A ferry"), ("SYSTEM", "When?")]
    [dialog] = read(tmp_path, {"turns": [{"speaker": who, "utterance": text, "frames": []} for who, text in said]})
    assert [(turn.user, turn.system) for turn in dialog.turns] == [("", "Hello"), ("Hi\nA ferry", "When?")]
    assert not dialog.has_labels


@pytest.mark.parametrize("pack", [write_zip, write_files])
def test_the_schema_comes_along_for_the_services_in_use_even_with_no_labels(project, tmp_path, pack):
    path = pack(tmp_path / "corpus", {"schema.json": GUIDED_SCHEMA, "dialogues_001.json": [guided_dialog()]})
    assert import_files(project, [path], labeled=0).notes == ()
    assert project.store.ontology().schema.slots == {
        Slot("Ferries_1", "leave_time"): SlotSpec(kind="time", open=True, description="The leave_time"),
        SEATS: SlotSpec(kind="number", values=("1", "2"), open=False, description="The seats"),
        Slot("Inns_1", "city"): SlotSpec(kind="city", values=("Oban",), open=True, description="The city"),
    }
    assert "berth" not in "".join(dump(project.path))


def test_the_whole_corpus_keeps_its_splits_though_they_reuse_ids(project, tmp_path):
    def numbered(split, *numbers):
        return [{"dialogue_id": f"1_{number}", "turns": [guided_user(split, Inns_1={})]} for number in numbers]

    files = {
        f"sgd/{split}/d.json": numbered(split, *ids) for split, ids in {"dev": "01", "test": "1", "train": "0"}.items()
    }
    import_files(project, [write_files(tmp_path / "all", files)], labeled=1)
    assert [(dialog.id, dialog.split, dialog.labeled) for dialog in project.store.dialogs.iterate()] == [
        ("1_0", "train", True),
        ("dev/1_0", "dev", False),
        ("1_1", "dev", False),
        ("test/1_1", "test", False),
    ]
    assert {dialog.split for dialog in read_dialogs(tmp_path / "all/sgd/test")} == {None}


def test_a_state_that_carries_on_counts_on_every_turn_against_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "DIALOG_CHARACTERS", 2_500)
    with pytest.raises(BadInput, match="message 3: the states so far are longer than the limit of 2,500"):
        read(tmp_path, {"turns": [guided_user("Hi", Inns_1={"city": ["x" * 1000]}), *[guided_user("Hm")] * 5]})


def test_what_the_user_declared_wins_over_what_comes_along(project, tmp_path):
    write_files(tmp_path, {"mine.json": {"domains": {"Ferries_1": {"slots": {"seats": {"values": ["9"]}}}}}})
    import_files(project, [], schema=tmp_path / "mine.json")
    import_files(project, [write_zip(tmp_path / "t.zip", {"schema.json": GUIDED_SCHEMA, "d.json": [guided_dialog()]})])
    assert project.store.ontology().schema.slots[SEATS] == SlotSpec(values=("9",))


def test_the_schema_alone_declares_every_service(project, tmp_path):
    import_files(project, [], schema=write_files(tmp_path, {"s.json": GUIDED_SCHEMA}) / "s.json")
    assert {slot.domain for slot in project.store.ontology().schema.slots} == {"Ferries_1", "Inns_1", "Banks_9"}


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ({"speaker": "AGENT", "utterance": "Hi"}, "\"speaker\" must be 'USER' or 'SYSTEM', not 'AGENT'"),
        ({"speaker": "USER"}, 'it has no "utterance"'),
        (guided_user("Hi", Inns_1={"city": "Oban"}), "the values of Inns_1.city must be a list"),
        (guided_user("Hi", **{"": {}}), 'a frame has no "service"'),
    ],
)
def test_a_bad_message_is_refused_by_file_dialog_and_cause(tmp_path, message, cause):
    with pytest.raises(BadInput, match=rf"d.json, line \d+, dialog 'bad': message 1: {cause}"):
        read(tmp_path, guided_dialog(), {"dialogue_id": "bad", "turns": [message]})


@pytest.mark.slow
def test_the_real_corpus_uses_only_slots_that_its_schema_brings(project, corpora):
    totals = import_files(project, [corpora / "sgd/train.zip"]).totals
    assert (totals.dialogs, totals.turns, totals.labeled) == (896, 7051, 896)
    assert all(spec.description for spec in project.store.ontology().schema.slots.values())


def test_active_intents_are_the_users_intents_and_the_schema_describes_them(project, tmp_path):
    dialog = guided_dialog()
    for message, name in zip(dialog["turns"][::2], ["Book", "NONE"], strict=False):
        message["frames"][0]["state"]["active_intent"] = name
    schema = [GUIDED_SCHEMA[0] | {"intents": [{"name": "Book", "description": "Book a crossing"}]}]
    import_files(project, [write_files(tmp_path / "sgd", {"d.json": [dialog], "schema.json": schema})])
    [stored] = project.store.dialogs.iterate()
    assert [turn.intents for turn in stored.turns] == [("Book",), (), None, None]
    assert project.store.ontology().schema.intents == {"Book": "Book a crossing"}
