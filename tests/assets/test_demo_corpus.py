import os
import re
import subprocess
import sys
from collections import Counter

import pytest

from turnwise.assets.demo.corpus import SIZE, demo_dialogs, write_dialog
from turnwise.assets.demo.domain import load_domains
from turnwise.storage.records import DONTCARE, changes_between, nest

DOMAINS = {domain.name: domain for domain in load_domains() if domain.entities}


@pytest.fixture(scope="module")
def dialogs():
    return list(demo_dialogs())


@pytest.fixture(scope="module")
def written():
    """Every dialog of the demo, before two thirds of them lose their labels."""
    domains = load_domains()
    return [write_dialog(number, domains) for number in range(SIZE)]


@pytest.fixture(scope="module")
def scripts(written):
    return [dialog.turns for dialog in written]


def with_changes(turns):
    befores = [{}, *(turn.state for turn in turns)]
    return [(turn, before, changes_between(before, turn.state)) for before, turn in zip(befores, turns, strict=False)]


def test_a_third_is_labeled_with_enough_in_dev(dialogs):
    assert len({dialog.id for dialog in dialogs}) == 600
    assert Counter(dialog.split for dialog in dialogs if dialog.labeled) == {"train": 140, "dev": 40, "test": 20}


def test_the_dialogs_and_their_labels_say_what_they_are(dialogs):
    assert all(dialog.meta["synthetic"] for dialog in dialogs)
    labeled = [dialog for dialog in dialogs if dialog.labeled]
    assert {dialog.meta["labels"] for dialog in labeled} == {"model-labelled"}
    assert {turn.stamp.author for dialog in labeled for turn in dialog.turns} == {"demo (synthetic, model-labelled)"}


def test_unlabeled_dialogs_hold_nothing_but_text(dialogs):
    unlabeled = [dialog for dialog in dialogs if not dialog.labeled]
    assert len(unlabeled) == 400
    for dialog in unlabeled:
        assert (dialog.meta.keys(), dialog.extra) == ({"synthetic", "date"}, {})
        assert not any(turn.extra or turn.stamp for turn in dialog.turns)
        assert not dialog.has_labels


def test_the_corpus_is_the_same_in_every_process(dialogs):
    program = "from turnwise.assets.demo.corpus import demo_dialogs; print(ascii(list(demo_dialogs())))"
    printed = subprocess.check_output([sys.executable, "-c", program], env=os.environ | {"PYTHONHASHSEED": "7"})
    assert (printed.decode().strip() == ascii(dialogs)) is True


def test_the_text_is_varied_and_free_of_template_marks(scripts):
    turns = [turn for script in scripts for turn in script]
    assert len({turn.user for turn in turns}) > 0.75 * len(turns)
    assert [turn for turn in turns if not turn.user or not turn.system] == []
    assert [turn for turn in turns if re.search(r"[{}<>|]|  |dontcare", turn.user + turn.system)] == []


def test_the_system_says_the_values_of_its_acts(scripts):
    for turn in (turn for script in scripts for turn in script):
        for act in turn.acts:
            if act.act != "nomatch" and act.value not in ("yes", "no"):
                assert act.value.lower() in turn.system.lower()


def test_what_the_system_says_agrees_with_the_tables_and_the_state(scripts):
    checked = Counter()
    for script in scripts:
        said = {}
        for turn in script:
            for act in (act for act in turn.acts if act.domain in DOMAINS and act.slot):
                matches = DOMAINS[act.domain].matches(nest(turn.state).get(act.domain, {}))
                if act.act == "nomatch":
                    assert matches == []
                elif act.slot == "count":
                    assert len(matches) == int(act.value)
                elif act.act in ("offer", "inform"):
                    if act.act == "offer" and said.get(act.domain, (None,))[0] is not turn:
                        said[act.domain] = (turn, {})
                    facts = said.setdefault(act.domain, (turn, {}))[1]
                    facts[act.slot] = act.value
                    assert any(facts.items() <= entity.items() for entity in matches)
                checked[act.act] += 1
    assert min(checked["nomatch"], checked["offer"], checked["inform"]) > 100


def test_a_name_in_the_state_was_said_by_one_side(scripts):
    for script in scripts:
        for number, (turn, _, changes) in enumerate(with_changes(script)):
            for name in (value for slot, value in changes.items() if slot.name == "name"):
                offered = any(act.value == name for earlier in script[:number] for act in earlier.acts)
                # Comparing letters, not their order, allows for a typo.
                assert offered or not Counter(name.lower()) - Counter(turn.user.lower())


def test_every_turn_has_an_intent_and_the_first_has_the_dialogs_reason(written):
    for dialog in written:
        assert all(turn.intents for turn in dialog.turns)
        assert dialog.labels["reason"] in dialog.turns[0].intents
    outcomes = Counter(dialog.labels["outcome"] for dialog in written)
    assert outcomes.keys() == {"solved", "escalated", "refused", "abandoned"}


def test_the_customers_own_details_are_in_their_words(scripts):
    said = Counter()
    for turn, _, changes in (each for script in scripts for each in with_changes(script)):
        for slot in (slot for slot in changes if slot.domain == "support"):
            assert changes[slot].lower() in turn.user.lower()
            said[slot.name] += 1
    assert min(said[name] for name in ("name", "email", "phone", "date", "amount", "reference")) > 20


def test_the_reasons_change_with_the_season_and_one_is_never_labeled(written, dialogs):
    by_month = Counter((dialog.meta["date"][:7], dialog.labels["reason"]) for dialog in written)
    assert len({month for month, _ in by_month}) == 6
    assert by_month["2026-11", "weather_update"] > 2 * by_month["2026-06", "weather_update"]
    known = {dialog.labels["reason"] for dialog in dialogs if dialog.labeled}
    assert {dialog.labels["reason"] for dialog in written} - known == {"job_enquiry"}


def test_the_labeled_dialogs_show_what_real_ones_do(dialogs):
    seen = Counter()
    for dialog in (dialog for dialog in dialogs if dialog.labeled):
        seen["several domains"] += len(nest(dialog.turns[-1].state)) > 1
        for turn, before, changes in with_changes(dialog.turns):
            values = list(changes.values())
            seen["several slots"] += len(changes) > 2
            seen["change of mind"] += any(slot in before for slot in changes)
            seen["dontcare"] += DONTCARE in values
            seen["yes or no"] += "yes" in values or "no" in values
            seen["same day"] += "same day as" in turn.user.lower()
            seen["number word"] += any(value.isdigit() and value not in turn.user for value in values)
            seen["no match"] += any(act.act == "nomatch" for act in turn.acts)
    assert {name: count for name, count in seen.items() if count < 10} == {}
