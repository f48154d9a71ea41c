import threading

import pytest

from turnwise.storage.errors import BadInput, Busy
from turnwise.storage.exporting import Proposing
from turnwise.storage.records import Proposal, Slot
from turnwise.studio.page.transfers import prepare_download, take_upload


@pytest.fixture
def uploaded(tmp_path):
    """Files as Gradio leaves them: each in a folder of its own, with a name that means nothing to the user."""

    def put(name, text):
        folder = tmp_path / f"upload{len(list(tmp_path.iterdir()))}"
        folder.mkdir()
        (folder / name).write_text(text)
        return folder / name

    return put


@pytest.mark.parametrize("content", ["dialogs", "tables", "schema"])
def test_a_malformed_file_is_called_by_its_own_name(project, uploaded, tmp_path, content):
    before = project.store.version()
    with pytest.raises(BadInput, match=r"^broken\.json") as refusal:
        take_upload(project, [uploaded("broken.json", '{"turns": [')], content)
    assert str(tmp_path) not in str(refusal.value)
    assert project.store.version() == before


def test_several_tables_go_in_together_or_not_at_all(project, uploaded):
    bikes, shops = uploaded("bike.csv", "name,size\nSwift,small\n"), uploaded("shop_db.json", '[{"name": "Spokes"}]')
    with pytest.raises(BadInput, match=r"^van\.json"):
        take_upload(project, [bikes, uploaded("van.json", "[{")], "tables")
    with pytest.raises(BadInput, match="Two of the files are called bike.csv"):
        take_upload(project, [bikes, uploaded("bike.csv", "name\nHeron\n")], "tables")
    assert project.store.ontology().tables == {}
    assert "bike (1), shop (1)" in take_upload(project, [bikes, shops], "tables")


def test_a_schema_adds_its_slots(project, uploaded):
    schema = uploaded("schema.json", '{"format": 1, "domains": {"bike": {"slots": {"size": {}}}}}')
    assert take_upload(project, [schema], "schema").startswith("Read schema.json.")
    assert Slot("bike", "size") in project.store.ontology().schema.slots


def test_a_table_uploaded_as_dialogs_is_pointed_to_the_pages_own_choice(project, uploaded):
    with pytest.raises(BadInput, match='under "Tables"'):
        take_upload(project, [uploaded("bike.csv", "name,size\nSwift,small\n")], "dialogs")


def test_importing_nothing_asks_for_a_file(project):
    with pytest.raises(BadInput, match="Choose a file"):
        take_upload(project, [], "dialogs")


def test_the_same_export_never_has_the_same_address(project, tmp_path):
    one, other = (prepare_download(project, "jsonl", tmp_path).path for _ in range(2))
    assert one.read_text().count("\n") == 2
    assert one.read_bytes() == other.read_bytes()
    assert one != other


def test_an_export_is_deleted_when_its_time_is_up(project, tmp_path):
    before = set(threading.enumerate())
    path = prepare_download(project, "jsonl", tmp_path, seconds=0).path
    for timer in set(threading.enumerate()) - before:
        timer.join(60)
    assert not path.parent.exists()


def test_exports_with_proposals_take_turns(project, tmp_path):
    def start():
        with pytest.raises(Busy, match="Another export"):
            prepare_download(project, "jsonl", tmp_path, proposing=Proposing(start))
        assert prepare_download(project, "jsonl", tmp_path).path.exists()
        return lambda dialogs: [[Proposal({}, (), "sdm", 0.0)] * len(dialog.turns) for dialog in dialogs]

    for _ in range(2):
        summary = prepare_download(project, "jsonl", tmp_path, proposing=Proposing(start, 0.5)).summary
        assert ", 0 got a model's proposal" in summary
