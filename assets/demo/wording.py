"""From templates to text as people type it. The template syntax is explained in phrases/common.toml."""

import re
from collections.abc import Mapping
from random import Random

from turnwise.assets.demo.domain import DemoSlot, Phrases

FIELD = re.compile(r"<(\w+)>")
INNERMOST_CHOICE = re.compile(r"\{([^{}]*)\}")
NUMBER_WORDS = ("zero", "one", "two", "three", "four", "five", "six")


def pick(rng: Random, phrases: Phrases, value: str = "") -> str:
    """One wording of one of the phrases, with its fields still to fill."""
    if isinstance(phrases, Mapping):
        phrases = phrases.get(value) or phrases["other"]
    return expand(rng, rng.choice(phrases))


def expand(rng: Random, template: str) -> str:
    while "{" in template:
        template = INNERMOST_CHOICE.sub(lambda choice: rng.choice(choice[1].split("|")), template)
    return template


def fill(template: str, values: Mapping[str, str]) -> str:
    return FIELD.sub(lambda field: values[field[1]], template)


def spoken(rng: Random, slot: DemoSlot, value: str) -> str:
    """One of the ways in which a user might write the value."""
    if slot.kind == "number":
        return rng.choice([value, NUMBER_WORDS[int(value)]])
    if slot.kind == "day":
        return value.capitalize()
    if slot.kind == "time":
        hour, minute = map(int, value.split(":"))
        clock = f"{(hour - 1) % 12 + 1}" + (f":{minute}" if minute else "")
        half = "am" if hour < 12 else "pm"
        return rng.choice([value, value.removeprefix("0"), f"{clock}{half}", f"{clock} {half}"])
    return expand(rng, slot.wordings.get(value, value))


def sentences(parts: list[str]) -> str:
    """Join the parts, with capitals and articles as English wants them."""
    text = " ".join(part for part in parts if part)
    text = re.sub(r"\b([Aa]) (?=[aeiou])", r"\1n ", text)
    return re.sub(r"(^|[.?!] )([a-z])(?!\S*@)", lambda start: start[1] + start[2].upper(), text)


def typed_in_haste(rng: Random, text: str, *, misspells: bool) -> str:
    """The text without capitals or a full stop, and now and then with two letters swapped."""
    text = text.lower().removesuffix(".")
    long_words = list(re.finditer(r"[a-z]{6,}", text))
    if not (misspells and long_words) or rng.random() > 0.3:
        return text
    word = rng.choice(long_words)
    at = rng.randrange(word.start() + 2, word.end() - 1)
    return text[:at] + text[at + 1] + text[at] + text[at + 2 :]
