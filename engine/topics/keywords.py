"""The words of a message that can tell what it is about. Pleasantries, names, numbers and dates cannot."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from turnwise.engine.text.typed.finder import typed_spans
from turnwise.engine.text.typed.vocabulary import FUNCTION_WORDS, standing
from turnwise.engine.text.words import words

# A message is read this far. What a customer wants comes early, and pasted logs and quoted mail come after it.
CHARACTERS = 600
# Words that start alike this far count as one, which stands in for a stemmer in any language.
STEM_LETTERS = 6
LONGEST_WORD = 30
# The words that end a value, with those that any request may have, and without the verbs that say what is wanted.
EMPTY_WORDS = FUNCTION_WORDS.union(
    ("able", "anyone", "assist", "assistance", "hope", "hoping", "interested", "possible", "somebody", "someone"),
    ("today", "tomorrow", "trying", "wondering"),
) - {"add", "change", "check", "find", "plan", "planning", "search", "send"}
# Their words mean something elsewhere, as in "change my name" and "a morning flight".
_COURTESIES = re.compile(r"\bmy (\w+ )?name(?=['’]s\b| is\b)|\bgood (morning|afternoon|evening|day)\b", re.IGNORECASE)


def keywords(text: str) -> list[str]:
    """The message's keywords in order, case-folded. In a script without spaces they are pairs of characters."""
    found, last = [], None
    for word in words(_COURTESIES.sub(",", text[:CHARACTERS])):
        if _is_keyword(word.text):
            found.append(word.text)
        elif len(word.text) == 1 and unicodedata.category(word.text) == "Lo":
            if last and last.end == word.start:
                found.append(last.text + word.text)
            last = word
    return found


def impersonal(text: str) -> str:
    """The text without its typed values, such as names, addresses and numbers. A comma stands for each.

    Other capitalised words stay, since they may be products, or any noun in German.
    """
    text = text[:CHARACTERS]
    for span in reversed(typed_spans(text)):
        text = f"{text[: span.start]},{text[span.end :]}" if span.sure and span.kind != "title" else text
    return text


def as_name(parts: Iterable[str]) -> str:
    """Keywords joined by underscores. Pairs of characters that overlap run together again."""
    return re.sub(r"([^\x00-\u0dff])_\1", r"\1", "_".join(parts))


def stem(word: str) -> str:
    return word.removesuffix("s")[:STEM_LETTERS]


@lru_cache(maxsize=65_536)
def _is_keyword(word: str) -> bool:
    if not (1 < len(word) <= LONGEST_WORD and word[0].isalpha()) or any(map(str.isdigit, word)) or word in EMPTY_WORDS:
        return False
    return standing(word) != "name" and not any(span.sure for span in typed_spans(word))
