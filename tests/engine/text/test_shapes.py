import pytest

from turnwise.engine.sdm.mentions.message import read
from turnwise.engine.text.entities import Entities
from turnwise.engine.text.lexicon import Lexicon
from turnwise.engine.text.signals import signals
from turnwise.engine.text.words import words
from turnwise.storage.records import Slot
from turnwise.storage.schema import Ontology, Schema, SlotSpec

SLOT = Slot("walk", "wish")


def quoted(finder, text):
    found = words(text)
    return [(kind, text[found[a].start : found[b - 1].end]) for kind, a, b in finder([word.text for word in found])]


@pytest.mark.parametrize(
    ("text", "kinds"),
    [
        ("I don't care", ["indifferent"]),
        ("I do n’t care", ["indifferent"]),
        ("No, not that", ["no", "not"]),
        ("No stairs", ["not"]),
        ("Is there any?", []),
        ("It is not right", ["not"]),
        ("不错", ["yes"]),
    ],
)
def test_stock_phrases(text, kinds):
    assert [kind for kind, _ in quoted(signals, text)] == kinds


@pytest.mark.parametrize(
    ("labels", "text", "value"),
    [
        (["5-10 km", "10-15 km"], "From 20 to 30 km, please", "20-30 km"),
        (["5-10公里", "10-15公里"], "想走二十到三十公里", "20-30公里"),
        (["3 hours+", "4 hours+"], "At least six hours", "6 hours+"),
        (["next Monday", "May 2nd"], "On Sunday this week", "Sunday this week"),
        (["lake", "wood", "hill", "lake|wood", "hill|lake"], "A wood and a hill", "wood|hill"),
    ],
)
def test_a_value_is_composed_in_the_shape_of_the_labels(labels, text, value):
    def values(labeled):
        lexicon = Lexicon(Ontology(), {SLOT: dict.fromkeys(labeled, 1)})
        return [each.value for each in read(text, lexicon).mentions.get(SLOT, ())]

    assert value in values(labels)
    assert value not in values(["lake", "wood", "hill"])


def test_a_column_of_lists_is_looked_up_by_its_items():
    rows = [{"name": "A", "wish": "old mill, lake"}, {"name": "B", "wish": "lake, wood"}, {"name": "C"}]
    entities = Entities(Ontology(Schema({SLOT: SlotSpec(match="includes")}), {"walk": rows}))
    assert entities.cells(SLOT) == ["old mill", "lake", "wood"]
    wishes = {"lake": "AB", "old mill": "A", "wood lake": "B", "lake, old mill": "A", "wood, old mill": ""}
    assert {wish: "".join(row["name"] for row in entities.query("walk", {SLOT: wish})) for wish in wishes} == wishes


def test_a_slot_that_lists_no_values_borrows_its_namesakes():
    day, other = Slot("walk", "day"), Slot("bus", "day")
    schema = Schema({day: SlotSpec(), SLOT: SlotSpec(), other: SlotSpec(values=("monday", "friday"))})
    lexicon = Lexicon(Ontology(schema), {day: {"monday": 1}})
    assert {mention.slot for mention in lexicon.mentions("friday")} == {day, other}
