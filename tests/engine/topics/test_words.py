"""Keywords, topics' names, and the acts and slots that are drawn from the agents' sentences."""

from dataclasses import replace

import pytest

from tests.support_log import FIRST, support_log, want_of
from turnwise.engine.topics.keywords import as_name, keywords
from turnwise.engine.topics.naming import name_from, telling_words
from turnwise.engine.topics.patterns import PatternFinder
from turnwise.storage.records import Dialog, Turn


def names_of(groups):
    names = []
    for words in telling_words(dict(enumerate(groups))).values():
        names.append(name_from(words, names))
    return names


def patterns_of(dialogs):
    return {pattern.name: pattern for pattern in PatternFinder(dialogs).patterns}


def asking(question, replies):
    return [Dialog(str(n), (Turn(f"Case {n}", question), Turn(reply, ""))) for n, reply in enumerate(replies)]


def test_keywords_leave_out_pleasantries_names_numbers_and_days():
    assert keywords("Hi, I'm Bruno Okafor, please cancel order 5512 by Monday. Thanks!") == ["cancel", "order"]
    assert keywords("I would like to add a plan, or change it") == ["add", "plan", "change"]
    assert keywords("订酒店, 好") == ["订酒", "酒店"]
    assert as_name(["订酒", "酒店", "lost", "ticket"]) == "订酒店_lost_ticket"


def test_a_name_has_the_telling_words_in_the_order_said_and_is_unique():
    log = support_log()
    card, address = ([dialog for dialog in log if want_of(dialog.id) == want] for want in ("card", "address"))
    assert names_of([card, address]) == ["lost_card", "change_address"]
    assert len(set(names_of([card, card, card]))) == 3


def test_no_name_holds_what_only_one_customer_says_however_often():
    visits = [Dialog(str(n), (Turn(f"Account 48121337: my divorce, visit {n}", ""),)) for n in range(6)]
    named = [Dialog(str(n), (Turn(f"My name is {first} Baker, refund please", ""),)) for n, first in enumerate(FIRST)]
    assert names_of([visits, named]) == ["other", "refund"]


def test_questions_suggest_slots_with_their_kinds_or_values_and_other_sentences_acts():
    log = support_log()
    found = patterns_of(log)
    specs = {name: (each.spec.kind, set(each.spec.values)) for name, each in found.items() if each.slot}
    assert specs == {
        "name": ("name", set()),
        "account_number": ("digits", set()),
        "date": ("date", set()),
        "device": ("", {"laptop", "tablet"}),
    }
    assert found.keys() - specs.keys() == {"greet", "report_success", "offer_more", "bye"}
    dialog, turn, start, end = found["offer_more"].examples[0]
    assert next(each for each in log if each.id == dialog).turns[turn].system[start:end] == "Is there anything else?"


def test_patterns_are_recognised_in_other_dialogs_and_in_other_words():
    finder = PatternFinder(support_log())
    turns = (Turn("", "Thanks, Kim. Could you tell me the account number?"), Turn("", "I see your account number."))
    [[(turn, pattern)]] = finder.said([Dialog("new", turns)])
    assert (turn, finder.patterns[pattern].name) == (0, "account_number")


@pytest.mark.parametrize(
    ("question", "reply", "name"),
    [
        ("And your date of birth, please.", "May 4, 1980", "date_of_birth"),
        ("How many nights will you stay?", "3", "nights"),
        ("When do you arrive?", "4 pm", "arrive_time"),
        ("Would you like me to book it?", "Go ahead", "offer"),
        ("Have you paid already?", "Not yet", "ask_yes_or_no"),
        ("Wie lautet Ihre Kundennummer?", "48121337", "kundennummer"),
    ],
)
def test_a_question_is_named_by_what_it_asks_for(question, reply, name):
    replies = [reply.replace("37", str(n)) for n in range(10, 16)]
    [found] = patterns_of(asking(question, replies))
    assert name in found


def test_what_is_said_to_one_customer_or_answered_by_one_is_not_suggested():
    [one] = support_log(["card"], 1)
    assert patterns_of([replace(one, id=str(n)) for n in range(9)]) == {}
    pets = patterns_of(asking("What is your secret word?", ["walrus", "kettle", "zeppelin", "walrus", "marmalade"]))
    assert pets["secret_word"].spec.values == ()


def test_a_log_without_agents_has_no_patterns():
    dialogs = [Dialog(str(n), (Turn(f"Order {n}", ""),)) for n in range(5)]
    assert PatternFinder(dialogs).said(dialogs) == [[]] * 5
