import io
import json

import pytest

from turnwise.storage import limits
from turnwise.storage.errors import BadInput
from turnwise.storage.formats.io import json_values
from turnwise.storage.formats.io.json_values import JsonStream, whole_values


@pytest.fixture(autouse=True)
def small_reads(monkeypatch):
    monkeypatch.setattr(json_values, "_CHUNK", 32)
    monkeypatch.setattr(limits, "JSON_ITEMS", 100)


def streamed(text):
    return [value for _, value in JsonStream(io.StringIO(text), "in").values()]


@pytest.mark.parametrize("read", [streamed, lambda text: whole_values(text, "in")])
def test_items_are_counted_outside_strings_only(read):
    wordy = {"a": '\\"[{,' * 200, "b": [[1.5, {"c": 2}]] * 20}
    assert read(json.dumps(wordy)) == [wordy]
    with pytest.raises(BadInput, match="in.*more items than the limit of 100"):
        read(json.dumps({"a": "\\", "b": [[]] * 100}))


def test_each_dialog_of_a_file_has_the_limit_to_itself():
    assert len(streamed(json.dumps([{"a": [0] * 60}] * 10))) == 10


@pytest.mark.parametrize(
    ("end", "cause"), [('"a": 1}', "appears twice"), ('"b": NaN}', "NaN"), ('"b": ]', "not valid")]
)
def test_a_fault_at_the_end_of_a_long_value_is_still_found(end, cause):
    with pytest.raises(BadInput, match=cause):
        streamed(f'{{"a": "{"x" * 500}", {end}')
