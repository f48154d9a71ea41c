"""The quick ways through a file of JSON Lines give just what the careful way does, refusals included."""

import io
import json
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.storage.samples import seeded
from turnwise.storage import limits
from turnwise.storage.errors import BadInput
from turnwise.storage.formats import native
from turnwise.storage.formats.io.json_values import at, open_json
from turnwise.storage.formats.io.sources import Source
from turnwise.storage.formats.native_quick import quick_dialog

TURN = '{"user": "a \\"b\\" \\\\", "system": "\\u00e9\\\\"}'
ACTS = '"acts": [{"domain": "d", "act": "ask"}, {"domain": "", "act": "tell", "slot": "s", "value": "v"}]'
STAMP = '"turnwise": {"author": "a", "time": "t"}'
LABELED = f'{{"user": "u", "system": "", "state": {{"d": {{"s": "v", "t": "w", "e": " "}}}}, {ACTS}, {STAMP}}}'
REORDERED = '{"user": "u", "system": "", "state": {"d": {"t": "w", "s": "v", "e": " "}}}'
REST = '"meta": {"a": "b", "n": 1.10, "o": null, "p": 0}, "turnwise": {"format": 1, "split": "dev", "origin": "chat"}'
USUAL = [
    f'{{"id": "x", "turns": [{TURN}, {TURN}]}}',
    f'{{"id": "x", "turns": [{TURN}], {REST}}}',
    f'{{"id": "x", "turns": [{LABELED}, {TURN}, {LABELED}, {REORDERED}], {REST}}}',
    '{"id": "x", "turns": [{"user": "", "system": "", "state": {}, "acts": []}]}',
]
KEYS = [
    "id",
    "user",
    "s",
    "d",
    "a",
    "act",
    "slot",
    "state",
    "acts",
    "stamp",
    "extra",
    "split",
    "nbest",
    "author",
    "new",
]
VALUES = ['"z"', '""', '" "', "-0", "1e5", "2", "null", "true", "{}", "[]", '{"k": 1, "k": 2}', "NaN", '"\\ud83d"']
VALUES += ['"\\u0022"', '"\\ud83d\\ude00"', "1" * 120, json.dumps("n" * (limits.NAME_CHARACTERS + 1))]


def outcome(read, text):
    source = Source("f", "f", lambda: io.BytesIO(text.encode()))
    try:
        return [(place, dialog.turns, native.dialog_to_line(dialog)) for place, dialog in read(source)]
    except BadInput as error:
        return str(error)


def quickly(source):
    return native.read([source], [])


def carefully(source):
    with open_json(source) as stream:
        for place, value in stream.values():
            with at(place):
                dialog = native.dialog_from_json(value)
            yield place, replace(dialog, turns=native._turns(value["turns"]))


@pytest.mark.parametrize("line", USUAL)
def test_usual_lines_take_the_quick_way(line):
    assert quick_dialog(line) == native.dialog_from_json(json.loads(line))
    assert outcome(quickly, line) == outcome(carefully, line)


@settings(seeded, max_examples=400)
@given(st.sampled_from(USUAL), st.sampled_from(KEYS), st.sampled_from(VALUES), st.data())
def test_a_key_added_anywhere_is_never_passed_over(line, key, value, data):
    place = data.draw(st.sampled_from([index for index, sign in enumerate(line) if sign in "{}"]))
    member = f'"{key}": {value}'
    odd = f"{{{member}, " if line[place] == "{" else f", {member}}}"
    text = f"{USUAL[0]}\n\n{line[:place]}{odd}{line[place + 1 :]}\n{USUAL[1]}\n"
    assert outcome(quickly, text) == outcome(carefully, text)


@pytest.mark.parametrize("line", USUAL[1:3])
def test_any_value_may_be_odd(line):
    for old in ('"x"', '"u"', '"v"', '"ask"', '"d"', '"b"', '"dev"', '"t"', "1.10", " 1"):
        for value in VALUES:
            text = line.replace(old, value) + "\n"
            assert outcome(quickly, text) == outcome(carefully, text)


@pytest.mark.parametrize(
    "rest",
    [
        json.dumps(json.loads(USUAL[0]), indent=1),
        f"[{USUAL[0]},\n{USUAL[1]}]",
        f"{USUAL[0]} {USUAL[1]}",
        f"\ufeff{USUAL[0]}",
        USUAL[0][:-9],
        "\n" * 300,
        '{"id": "x", "new": ' + "[" * 63 + '["\\ud83d\\ude00"]' + "]" * 63 + ', "turns": 1}',
        '{"id": "x", "turns": []}',
        json.dumps({"id": "x", "turns": [{"user": "", "system": ""}] * (limits.TURNS + 1)}),
        json.dumps({"id": "x", "turns": [{"user": "u" * (limits.MESSAGE_CHARACTERS + 1), "system": ""}]}),
        json.dumps({"id": "x", "turns": [{"user": "u" * 90_000, "system": ""}] * 13}),
        '{"id": "x", "new": ' + "[" * 5000 + "]" * 5000 + f', "turns": [{TURN}]}}',
    ],
    ids=lambda rest: str(len(rest)),
)
def test_a_file_may_stop_being_a_dialog_a_line(rest):
    text = f"{USUAL[2]}\r\n\r\n{rest}\n{USUAL[0]}"
    assert outcome(quickly, text) == outcome(carefully, text)


def test_endless_blank_lines_are_refused():
    text = USUAL[0] + "\n" * (limits.DIALOG_CHARACTERS + 4 * limits.MEGABYTE)
    assert "the blank space here is longer than the limit" in outcome(quickly, text)
