"""The stock phrases with which speakers of a language agree, refuse, take back and point back, whatever the topic.

They give a model its first guess. Labels then teach it how far each holds, and which other words do the same work.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from turnwise.engine.text.words import is_punctuation, words

# A phrase that starts with ^ must open a clause, and one that ends with $ must close one.
_PHRASES = {
    "yes": "^yes, ^yeah, ^yep, ^yup, ^yea, ^sure, ^ok, ^okay, ^alright, ^right$, ^correct, ^absolutely, ^definitely, "
    "^great, ^perfect, ^lovely, ^fine, ^good$, ^please do, sounds good, sounds great, sounds perfect, sounds fine, "
    "sounds nice, that works, will work, would work, will do, is fine, s fine, is perfect, s perfect, "
    "is right, s right, is correct, s correct, be fine, be great, be perfect, take it, go with, go ahead, "
    "^好, ^是的, ^对, ^行, ^嗯, ^可以, ^要$, ^需要$, 不错, 没问题, 就它, 就这",
    "no": "^no$, ^no thanks, ^no thank, ^no i, ^nope, ^nah, ^not really, "
    "^不$, ^不是, ^不用, ^不要$, ^不了, ^不行, ^不对, ^不需要$",
    "indifferent": "not care, not really care, not matter, not really matter, not mind, not picky, not fussy, "
    "not bothered, not important, not particular, no preference, not have a preference, not have any preference, "
    "not really have a preference, no matter, whatever, whichever, whenever, wherever, anywhere, anytime, up to you, "
    "surprise me, you choose, you pick, ^any, ^anything, ^either, "
    "随便, 都可以, 都行, 无所谓, 不限, 没要求, 没有要求, 没什么要求, 不介意",
    "withdraw": "forget, never mind, nevermind, scratch, scrap, cancel, remove, drop, skip, ignore, no longer, "
    "anymore, after all, leave out, 算了, 取消, 不要了, 去掉",
    "change": "actually, instead, rather, change, switch, make it, make that, how about, what about, i meant, 改, 换",
    "other": "another, other, others, else, different, 其他, 别的, 另",
    "same": "same, 同一, 一样, 相同, 同样, 同个",
    "pronoun": "the one, that one, this one, which one, any one, another one, either one, no one, one of, one that",
    "not": "not, no, without, never, except, instead of, rather than, other than, 不, 没有, 除了, 别",
}
_CONTRACTED = frozenset({"dont", "doesnt", "didnt", "isnt", "wont", "cant", "cannot"})
_BREAKS = frozenset(",.?!;:。、") | {"but", "though", "just", "但"}


class Signal(NamedTuple):
    kind: str
    first: int
    stop: int


class _Phrase(NamedTuple):
    kind: str
    words: list[str]
    opens: bool
    closes: bool


def _by_first_word() -> dict[str, list[_Phrase]]:
    phrases = defaultdict(list)
    for kind, listed in _PHRASES.items():
        for phrase in listed.split(", "):
            spelled = [word.text for word in words(phrase.strip("^$"))]
            phrases[spelled[0]].append(_Phrase(kind, spelled, phrase[0] == "^", phrase[-1] == "$"))
    return dict(phrases)


_KNOWN = _by_first_word()


def signals(said: Sequence[str]) -> list[Signal]:
    """The phrases among a message's `words`. A negation that is part of another phrase is left to that one."""
    found = list(_matches(said))
    others = [each for each in found if each.kind != "not"]
    return [
        each
        for each in found
        if each.kind != "not" or not any(o.first <= each.first and each.stop <= o.stop for o in others)
    ]


def clause(said: Sequence[str], index: int) -> range:
    """The indexes of the words in the clause that holds a word."""
    first, stop = index, index + 1
    while first and said[first - 1] not in _BREAKS:
        first -= 1
    while stop < len(said) and said[stop] not in _BREAKS:
        stop += 1
    return range(first, stop)


def _matches(said: Sequence[str]) -> Iterator[Signal]:
    places = [index for index, word in enumerate(said) if word in _BREAKS or not is_punctuation(word)]
    plain = [_expanded(said, index) for index in places]
    for start, word in enumerate(plain):
        for phrase in _KNOWN.get(word, ()):
            end = start + len(phrase.words)
            opens, closes = not start or plain[start - 1] in _BREAKS, end >= len(plain) or plain[end] in _BREAKS
            if plain[start:end] == phrase.words and (opens or not phrase.opens) and (closes or not phrase.closes):
                yield Signal(phrase.kind, places[start], places[end - 1] + 1)


def _expanded(said: Sequence[str], index: int) -> str:
    """The end of "don't", however it was typed, is "not"."""
    word = said[index]
    return "not" if word in _CONTRACTED or (word == "t" and index and said[index - 1] in "'’") else word
