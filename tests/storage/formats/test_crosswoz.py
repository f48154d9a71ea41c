import pytest

from tests.storage.formats.corpus_samples import chinese_dialogs, write_files
from tests.storage.samples import dump
from turnwise.storage.errors import BadInput
from turnwise.storage.formats import read_dialogs
from turnwise.storage.importing import import_files
from turnwise.storage.records import Act, Slot


@pytest.fixture
def corpus(tmp_path):
    return write_files(tmp_path, {"val.json": chinese_dialogs()}) / "val.json"


def test_the_state_is_what_the_user_asked_for(corpus):
    [dialog] = read_dialogs(corpus)
    [turn] = dialog.turns
    assert (dialog.id, dialog.meta, turn.user, turn.system) == ("77", {"type": "单领域"}, "找一家餐馆", "竹园不错。")
    assert turn.state == {Slot("餐馆", "推荐菜"): "秘密菜", Slot("餐馆", "评分"): "4分以上"}
    assert turn.acts == (Act("餐馆", "recommend", "名称", "竹园"), Act("餐馆", "nooffer"))


def test_tables_take_the_domain_that_their_rows_name(project, corpus, tmp_path):
    tables = {"restaurant_db.json": [["竹园", {"领域": "餐馆", "名称": "竹园"}]], "shop.json": [{"领域": "零售"}]}
    import_files(project, [corpus], tables=write_files(tmp_path / "db", tables), split="train")
    ontology = project.store.ontology()
    assert ontology.tables == {"餐馆": [{"名称": "竹园"}], "shop": [{"领域": "零售"}]}
    assert ontology.schema.slots[Slot("餐馆", "评分")].match == "at_least"
    assert ontology.schema.roles["nooffer"] == "cannot_help"


def test_dropped_labels_leave_no_goal_or_slot(project, corpus):
    import_files(project, [corpus], labeled=0)
    rows = "".join(dump(project.path))
    assert "竹园不错" in rows and "秘密" not in rows and "推荐菜" not in rows


def test_a_bad_act_is_refused_by_file_dialog_and_cause(tmp_path):
    dialogs = chinese_dialogs()
    dialogs["77"]["messages"][1]["dialog_act"] = [["Inform", "餐馆"]]
    with pytest.raises(BadInput, match="v.json, line 2, dialog '77': message 2: an act must list"):
        list(read_dialogs(write_files(tmp_path, {"v.json": dialogs}) / "v.json"))


@pytest.mark.slow
def test_the_real_corpus_and_its_tables_have_the_same_domains(project, corpora):
    report = import_files(project, [corpora / "crosswoz/test.json.zip"], tables=corpora / "crosswoz/db")
    assert (report.totals.dialogs, report.totals.turns, report.totals.labeled) == (239, 2018, 239)
    assert report.tables.keys() == {slot.domain for slot in project.store.ontology().schema.slots}
