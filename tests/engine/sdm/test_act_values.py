import random
from dataclasses import replace

import pytest

from turnwise.engine.sdm.model import Sdm
from turnwise.storage.records import Act, Dialog, Turn
from turnwise.storage.schema import Ontology

EMPTY = Ontology()


def booking(identifier, price, code):
    told = (Act("ferry", "inform", "price", price), Act("ferry", "inform", "code", code))
    return Dialog(
        identifier,
        (
            Turn("A ticket, please.", "On which day?", {}, (Act("ferry", "request", "day"),)),
            Turn("Monday.", f"That is {price}, and your code is {code}.", {}, told),
        ),
    )


@pytest.fixture(scope="module")
def dialogs():
    draw = random.Random(0)
    return [booking(str(n), f"{draw.randrange(99)} euros", f"KX{draw.randrange(10**5)}") for n in range(12)]


def test_acts_are_proposed_with_the_new_values_that_the_answer_quotes(dialogs, tmp_path):
    Sdm.fit(dialogs, EMPTY).save(tmp_path)
    model, new = Sdm.load(tmp_path), booking("new", "120 Euros", "QB77310")
    assert [set(each.acts) for each in model.propose(new.without_labels(), EMPTY)] == [{*t.acts} for t in new.turns]
    # The same dialog with another answer must not get the cached values.
    edited = booking("new", "7 euros", "ZZ10293")
    assert set(model.propose(edited, EMPTY)[1].acts) == set(edited.turns[1].acts)


def test_a_value_is_found_at_the_end_of_a_long_answer(dialogs):
    asked, told = booking("new", "120 euros", "QB77310").turns
    long = replace(told, system="We thank you for your patience. " * 60 + told.system)
    assert (
        Act("ferry", "inform", "code", "QB77310")
        in Sdm.fit(dialogs, EMPTY).propose(Dialog("", (asked, long)), EMPTY)[1].acts
    )


def test_a_team_that_labels_no_values_is_proposed_none(dialogs):
    def bare(dialog):
        return replace(dialog, turns=tuple(replace(t, acts=tuple(Act(*a.key) for a in t.acts)) for t in dialog.turns))

    new = booking("new", "120 euros", "QB77310")
    assert set(Sdm.fit([*map(bare, dialogs)], EMPTY).propose(new, EMPTY)[1].acts) == set(bare(new).turns[1].acts)
