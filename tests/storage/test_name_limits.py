import json

import pytest

from tests.storage.samples import dump, record
from turnwise.storage import limits
from turnwise.storage.errors import BadInput
from turnwise.storage.importing import import_files
from turnwise.storage.records import Act, Labels, Slot


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(limits, "SLOTS", 3)
    monkeypatch.setattr(limits, "ACTS", 3)


def labeled(name, kind, names):
    state, acts = {each: {"slot": "x"} for each in names}, [{"domain": "", "act": each} for each in names]
    return {
        "id": name,
        "turns": [{"user": name, "system": "", **({"state": state} if kind == "slots" else {"acts": acts})}],
    }


@pytest.mark.parametrize("kind", ["slots", "acts"])
def test_too_many_names_are_refused_in_a_line_a_schema_or_in_all(project, add, tmp_path, kind):
    add(record("open"), labeled("full", kind, "abc"))
    before, schema = dump(project.path), tmp_path / "schema.json"
    names = list("abcd")
    schema.write_text(json.dumps({"domains": {"inn": {"slots": names}}} if kind == "slots" else {"acts": names}))
    extra = Labels({Slot("d", "slot"): "x"}, ()) if kind == "slots" else Labels({}, (Act("", "d"),))
    for attempt, place in (
        (lambda: add(labeled("line", kind, "abcd")), "line 1"),
        (lambda: import_files(project, [], schema=schema), "schema.json"),
        (lambda: add(labeled("one more", kind, "d")), ""),
        (lambda: project.store.revisions.save("open", [extra], author="ann", base_revision=0), ""),
    ):
        with pytest.raises(BadInput, match=f"{place}.*may have 3 {kind}"):
            attempt()
    assert dump(project.path) == before and add(labeled("known", kind, "cab")).added == 1
