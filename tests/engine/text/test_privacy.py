import pytest

from turnwise.engine.text.privacy import count_customers, private_slots
from turnwise.storage.records import Dialog, Slot, Turn
from turnwise.storage.schema import Ontology, Schema, SlotSpec

SLOT = Slot("bank", "detail")


def is_private(values, spec=None, column=(), copies=1):
    dialogs = [
        Dialog(f"{number}-{copy}", (Turn(f"Case {number}: it is {value}", f"Noted ({copy})", {SLOT: value}),))
        for number, value in enumerate(values)
        for copy in range(copies)
    ]
    tables = {"bank": [{"detail": cell} for cell in column]} if column else {}
    return SLOT in private_slots(Ontology(Schema({SLOT: spec or SlotSpec()}), tables), count_customers(dialogs))


@pytest.mark.parametrize(
    "values",
    [
        [],
        ["4821"],
        ["4821", "4821"],
        ["Greta", "greta", "Omar"],
        ["1234", "1234", "1234", "4821"],
        ["dontcare"] * 9 + ["4821"],
        [f"name{chr(97 + number % 20)}{chr(97 + number % 7)}" for number in range(2_000)],
    ],
)
def test_values_that_seldom_repeat_are_private_however_few_or_many_the_labels(values):
    assert is_private(values)


def test_a_small_stock_of_values_is_not_private():
    assert not is_private(["small", "large", "Large"] * 3 + ["extra large"])


def test_copies_of_a_dialog_do_not_make_its_values_common():
    assert is_private(["4821", "7730"], copies=5)


def test_a_slot_whose_values_the_schema_lists_is_not_private_but_one_with_examples_is():
    assert not is_private(["extra large"], SlotSpec(values=("small", "large")))
    assert not is_private(["a", "b", "c"], SlotSpec(open=False))
    assert is_private(["Greta", "Omar"], SlotSpec(values=("Jane",)))
    assert is_private(["Greta"], SlotSpec(values=("Jane", "John"), open=True))


def test_a_table_column_counts_by_whether_its_cells_repeat():
    assert not is_private(["east"], column=["north", "south"] * 5)
    assert is_private(["Greta"], column=["Ines", "Omar", "Pavel", "Quinn"])
