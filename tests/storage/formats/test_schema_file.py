import json

import pytest

from turnwise.storage.errors import BadInput
from turnwise.storage.formats.schema_file import read_schema
from turnwise.storage.records import Slot
from turnwise.storage.schema import SlotSpec


@pytest.fixture
def read(tmp_path):
    def read(schema, notes=None):
        (tmp_path / "s.json").write_text(json.dumps(schema), encoding="utf-16")
        return read_schema(tmp_path / "s.json", notes)

    return read


def slot(spec):
    return {"domains": {"bus": {"slots": {"leave": spec}}}}


def test_every_field_is_read(read):
    spec = {
        "kind": "Time ",
        "values": [9, "noon"],
        "open": True,
        "aliases": ["go"],
        "column": "At",
        "match": "at_least",
        "spelling": "hh:mm",
    }
    schema = read(slot(spec) | {"format": 1, "acts": {"ask": {"role": "request"}}, "relations": [{"k": 1}]})
    assert schema.slots == {
        Slot("bus", "leave"): SlotSpec("time", ("9", "noon"), True, ("go",), "At", "at_least", "", "HH:MM")
    }
    assert (schema.roles, schema.relations) == ({"ask": "request"}, ({"k": 1},))


def test_only_the_names_are_required(read):
    schema = read({"domains": {"bus": {"slots": ["day"]}, "inn": {"slots": {"area": None}}}, "acts": ["bye"]})
    assert (list(schema.slots), schema.roles) == ([("bus", "day"), ("inn", "area")], {"bye": ""})


def test_a_misspelled_key_is_pointed_out(read):
    read(slot({"alias": ["go"]}), notes := [])
    assert "did you mean 'aliases'" in notes[0]


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        (slot({"spelling": "24h"}), "slot 'leave': \"spelling\" must be one of"),
        (slot({"match": "near"}), "slot 'leave': \"match\" must be one of"),
        (slot({"open": "yes"}), "true or false"),
        (slot({"values": "a"}), "must be a list"),
        (slot({}) | {"format": 2}, "upgrade"),
        ({"domains": {"bus": {"leave": {}}}}, 'under "slots"'),
        ([{"service_name": "Buses"}], "not a format I know"),
    ],
)
def test_a_wrong_schema_names_the_file_and_the_cause(read, schema, message):
    with pytest.raises(BadInput, match=f"s.json.*{message}"):
        read(schema)
