import json
import zipfile
from dataclasses import replace

import pytest
from sacrebleu.metrics import BLEU

from turnwise.engine.evaluation.end_to_end.multiwoz import MultiwozScorer, active_domains, belief, response_text
from turnwise.engine.evaluation.end_to_end.outputs import Output
from turnwise.engine.evaluation.end_to_end.scoring import score_outputs
from turnwise.engine.evaluation.end_to_end.tallies import figures, total
from turnwise.storage import limits
from turnwise.storage.errors import BadInput
from turnwise.storage.formats import read_dialogs
from turnwise.storage.formats.corpora.multiwoz import ANNOTATIONS
from turnwise.storage.formats.entity_tables import read_tables
from turnwise.storage.records import Dialog, Slot, Turn
from turnwise.storage.schema import Ontology

ONTOLOGY = Ontology(
    tables={
        "hotel": [
            {"name": "alder lodge", "area": "north", "type": "guesthouse", "pricerange": "cheap", "price": "50"},
            {"name": "the grand birch", "area": "north", "type": "hotel", "pricerange": "expensive"},
            {"name": "cedar inn", "area": "south", "type": "guesthouse", "pricerange": "?"},
        ],
        "train": [
            {"trainID": "T1", "destination": "oakford", "leaveAt": "08:00", "arriveBy": "09:00"},
            {"trainID": "T2", "destination": "oakford", "leaveAt": "10:00", "arriveBy": "11:00"},
        ],
    }
)
CHEAP_HOTEL = {"hotel": {"info": {"pricerange": "cheap"}}}


def dialog(goal, turns=1, *, booked_from=None):
    extras = [{"booked": list(goal) if booked_from is not None and at >= booked_from else []} for at in range(turns)]
    return Dialog(
        "SNG1.json", tuple(Turn("Hi", "Hello", {}, extra={ANNOTATIONS: extra}) for extra in extras), meta={"goal": goal}
    )


@pytest.fixture
def score(tmp_path):
    def score(dialog, *turns):
        path = tmp_path / "outputs.json"
        path.write_text(json.dumps({"sng1": [{"response": response, "state": state} for response, state in turns]}))
        return score_outputs([dialog], ONTOLOGY, path)

    return score


@pytest.mark.parametrize(
    ("response", "state", "inform"),
    [
        ("try [value_name]", {"pricerange": "cheap"}, 100),
        ("try [hotel_name]", {"type": "Guest House", "area": "do n't care", "day": "monday"}, 100),
        ("try [value_name]", {"name": "alder lodg"}, 100),
        ("try [value_name]", {"area": "south"}, 100),
        ("try [value_name]", {"area": "north"}, 0),
        ("try [value_name]", {"area": "west"}, 0),
        ("what is your name ?", {"pricerange": "cheap"}, 0),
    ],
)
def test_inform_needs_an_offer_whose_every_venue_fits_the_goal(score, response, state, inform):
    assert score(dialog(CHEAP_HOTEL), (response, {"hotel": state}))["inform"] == inform


def test_an_offer_stands_while_a_wider_query_still_includes_it(score):
    first = ("[value_name]", {"hotel": {"area": "north", "pricerange": "cheap"}})
    wider = ("[value_name]", {"hotel": {"area": "north", "pricerange": "dontcare"}})
    other = ("[value_name]", {"hotel": {"area": "north", "pricerange": "expensive"}})
    assert score(dialog(CHEAP_HOTEL, 2), first, wider)["inform"] == 100
    assert score(dialog(CHEAP_HOTEL, 2), first, other)["inform"] == 0


@pytest.mark.parametrize(
    ("goal", "inform"),
    [
        ({"hotel": {"info": {"name": "cedar inn"}}}, 100),
        ({"taxi": {"info": {"leaveAt": "10:00"}}}, 100),
        ({"train": {"info": {"destination": "oakford"}}}, 100),
        ({"train": {"info": {"destination": "oakford"}, "reqt": ["trainID"]}}, 0),
    ],
)
def test_some_goals_are_matched_without_an_offer(score, goal, inform):
    assert score(dialog(goal), ("hello", {}))["inform"] == inform


@pytest.mark.parametrize(
    ("state", "inform"), [({"arrive": "9:30"}, 100), ({"arriveBy": "11:00"}, 0), ({"leaveat": "8 am"}, 0)]
)
def test_times_are_bounds(score, state, inform):
    goal = {"train": {"info": {"arriveBy": "10:00"}}}
    assert score(dialog(goal), ("[value_id]", {"train": state}))["inform"] == inform


def test_success_needs_what_was_requested_in_a_turn_of_that_domain(score):
    task = dialog({"hotel": {"info": {"pricerange": "cheap"}, "reqt": ["phone", "area"]}}, 2)
    hotel = {"hotel": {"pricerange": "cheap"}}
    offer = ("[value_name]", hotel)
    assert score(task, offer, ("call [value_phone]", hotel))["success"] == 100
    assert score(task, offer, ("call [value_phone]", hotel | {"taxi": {"leave": "10:00"}}))["success"] == 0
    assert score(task, ("hello", hotel), ("call [value_phone]", hotel))["success"] == 0


@pytest.mark.parametrize(("booked_from", "success"), [(0, 100), (1, 0)])
def test_a_reference_counts_only_once_the_domain_is_booked(score, booked_from, success):
    task = dialog({"hotel": {"info": {"name": "cedar inn"}, "book": {"people": "2"}}}, 2, booked_from=booked_from)
    state = {"hotel": {"people": 2}}
    assert score(task, ("it is [value_reference]", state), ("bye", state))["success"] == success


def test_after_two_domains_change_together_a_quiet_turn_moves_to_the_other():
    both = {"hotel": {"area": "north"}, "train": {"day": "monday", "leave": "10:00"}}
    assert list(active_domains([{}, both, both, both])) == ["", "train", "hotel", "hotel"]
    assert list(active_domains([{"hotel": {"area": "south"}}, both])) == ["hotel", "hotel"]


def test_spellings_are_normalised():
    assert response_text("I do n't like [hotel_name]s, [value_pricerange] -ly") == "i don't like NAME , PRICE"
    entries = [("Train", "leaveAt", "5:15 pm"), ("train", "book people", "2"), ("hotel", "area", "not mentioned")]
    assert belief(entries) == {"train": {"leave": "17:15", "people": "2"}}


def test_the_bots_counts_are_counts_and_a_bare_code_is_no_reference(score):
    assert response_text("[match count] [a number] [choice] [ref] [trainid]") == "COUNT COUNT COUNT REFERENCE ID"
    task = dialog({"hotel": {"info": {"name": "cedar inn"}, "book": {"people": "2"}}}, booked_from=0)
    state = {"hotel": {"people": "2"}}
    assert [score(task, (f"it is [{name}]", state))["success"] for name in ("ref", "a code")] == [100, 0]


def test_the_dialogs_tallies_add_up_to_the_bleu_of_the_whole_corpus():
    answers = ["there is a cheap one in the north of town", "what day would you like to leave ?"]
    responses = ["there is a cheap place in the north", "which day would you like to go ?"]
    dialogs = [Dialog("SNG1", (Turn("Hi", answer, {}),), meta={"goal": CHEAP_HOTEL}) for answer in answers]
    tallies = MultiwozScorer(dialogs, ONTOLOGY).tally([[Output(response, {})] for response in responses])
    assert figures(total(tallies))["bleu"] == pytest.approx(BLEU().corpus_score(responses, [answers]).score)


def test_repeating_the_human_is_perfect_and_a_missing_turn_is_silence(score):
    spans = [["Hotel-Inform", "Name", "Alder Lodge", 1, 2], ["Hotel-Inform", "Post", "ab1", 9, 9]]
    state = {Slot("hotel", "pricerange"): "cheap"}
    turn = Turn(
        "Hi", "Try Alder Lodge , which you will find at ab1 .", state, extra={ANNOTATIONS: {"system_spans": spans}}
    )
    output = ("try [value_name], which you will find at [value_postcode].", {"hotel": {"pricerange": "Cheap"}})
    task = Dialog("SNG1", (turn,), meta={"goal": CHEAP_HOTEL})
    assert score(task, output) == pytest.approx(
        {
            "inform": 100,
            "success": 100,
            "bleu": 100,
            "combined": 200,
            "joint_goal_accuracy": 1,
            "placeholders_per_response": 2,
            "reference_placeholders_per_response": 2,
            "missing_turns": 0,
        }
    )
    halved = score(replace(task, turns=(turn, turn)), output)
    assert (halved["missing_turns"], halved["joint_goal_accuracy"]) == (1, 0.5)
    assert halved["bleu"] < 50


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{\n"sng1": [', "line 2: not valid JSON"),
        (b'{"\x80\x81": []}', "not UTF-8"),
        (b"[" * 100_000, "nested too deeply"),
        (b"[]", "expected an object"),
        (b'{"other": []}', "no outputs for 1 of the 1 dialogs, such as SNG1.json"),
        (b'{"sng1": {}}', "dialog SNG1.json: expected a list"),
        (b'{"sng1": [{}, {}]}', "2 outputs for 1 turns"),
        (b'{"sng1": [{"response": "hi"}]}', "dialog SNG1.json, turn 1: expected"),
        (b'{"sng1": [{"response": "hi", "state": {"hotel": {"area": null}}}]}', "turn 1: expected"),
        (None, "No such file"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_outputs_file_is_named_with_the_cause(tmp_path, content, message):
    path = tmp_path / "outputs.json"
    if content:
        path.write_bytes(content)
    with pytest.raises(BadInput, match=f"outputs.json.*{message}"):
        score_outputs([dialog(CHEAP_HOTEL)], ONTOLOGY, path)


def test_a_zip_is_read_up_to_the_size_limit(tmp_path, monkeypatch):
    path = tmp_path / "outputs.zip"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("outputs.json", '\ufeff{"SNG1.json": [{"response": "hi", "state": {}}]}' + " " * 1000)
    assert score_outputs([dialog(CHEAP_HOTEL)], ONTOLOGY, path)["joint_goal_accuracy"] == 1
    monkeypatch.setattr(limits, "WHOLE_FILE_CHARACTERS", 1000)
    with pytest.raises(BadInput, match="longer than the limit of 1,000"):
        score_outputs([dialog(CHEAP_HOTEL)], ONTOLOGY, path)


@pytest.mark.parametrize(
    ("dialogs", "message"),
    [
        ([], "no dialogs"),
        ([replace(dialog({}), meta=None)], "SNG1.json has no goal"),
        ([dialog(CHEAP_HOTEL).without_labels()], "no labels"),
        ([dialog({"hotel": "cheap"})], "not in MultiWOZ's shape"),
        ([dialog({"restaurant": {"info": {"area": "north"}}})], "no entity table for restaurant"),
    ],
)
def test_dialogs_that_cannot_be_scored_are_refused(tmp_path, dialogs, message):
    with pytest.raises(BadInput, match=message):
        score_outputs(dialogs, ONTOLOGY, tmp_path / "outputs.json")


@pytest.mark.parametrize(("system", "inform", "success"), [("ubar", 84.4, 71.3), ("pptod", 85.2, 75.8)])
def test_published_outputs_get_the_standard_scorers_figures(corpora, system, inform, success):
    folder = corpora / "multiwoz"
    dialogs = list(read_dialogs(folder / "test.json.zip"))
    ontology = Ontology(tables=read_tables(folder / "db", []))
    scores = score_outputs(dialogs, ontology, folder / "outputs" / f"{system}.json.zip")
    assert (scores["inform"], scores["success"]) == pytest.approx((inform, success), abs=1)
