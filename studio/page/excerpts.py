"""The line that stands for a dialog in a list: where it holds the words searched for, or else how it begins."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from itertools import accumulate

from turnwise.storage.records import Dialog

BEFORE = 24
AFTER = 160


@dataclass(frozen=True)
class Excerpt:
    turn: int
    before: str
    match: str
    after: str


def excerpt(dialog: Dialog, needle: str) -> Excerpt:
    messages = [(index, text) for index, turn in enumerate(dialog.turns) for text in (turn.user, turn.system) if text]
    folded = needle.casefold()
    for turn, text in messages if folded else ():
        if (place := text.casefold().find(folded)) >= 0:
            # Folding lengthens some characters, such as ß, so places in the folded text are not places in the text.
            ends = list(accumulate(len(character.casefold()) for character in text[: place + len(folded)]))
            start, end = bisect_right(ends, place), bisect_left(ends, place + len(folded)) + 1
            before = text[:start] if start <= BEFORE else "…" + _whole_words(text[start - BEFORE : start])
            return Excerpt(turn, before, text[start:end], text[end : end + AFTER])
    return Excerpt(0, "", "", messages[0][1][:AFTER] if messages else "")


def _whole_words(text: str) -> str:
    return text.partition(" ")[2] or text
