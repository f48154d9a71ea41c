import random

import pytest

from turnwise.engine.text.windows import MARGIN, WINDOW_CHARACTERS, windows


@pytest.mark.parametrize("pieces", [["ab", " "], ["word. ", "St. ", "so ", "\n\n", "7"], ["北", "京"], [" "]])
def test_the_cores_are_the_text_and_no_window_is_long(pieces):
    draw = random.Random(0)
    for _ in range(50):
        text = "".join(draw.choices(pieces, k=draw.randrange(1_500)))
        found = windows(text)
        assert "".join(each.text[each.core.start : each.core.stop] for each in found) == text
        assert max(len(each.text) for each in found) <= WINDOW_CHARACTERS + 2 * MARGIN


@pytest.mark.parametrize("filler", ["so ", "Fine thanks. "])
def test_a_phrase_is_whole_with_its_context_wherever_it_falls(filler):
    for count in range(300):
        text = filler * count + "not St. John's Wood please " + filler * 200
        (own,) = (each for each in windows(text) if each.text.find("St. John") in each.core)
        assert "not St. John's Wood please" in own.text
