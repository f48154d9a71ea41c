"""What a recurring sentence of the agents does: the act to call it by and, if it asks for something, the slot.

The set phrases and the grammar are those of English. In other languages a question is known by its mark, and names
come from the sentence's keywords.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from turnwise.engine.text.privacy import Customers
from turnwise.engine.text.typed.finder import typed_spans
from turnwise.engine.topics.keywords import as_name, impersonal, keywords
from turnwise.storage.records import ActKey
from turnwise.storage.schema import SlotSpec

# Nothing tells which domains a project will have, so suggestions go into these two.
GENERAL, CUSTOMER = "general", "customer"
REQUEST = "request"
# The share of a group's sentences, or of the replies to them, that must agree on something.
MOST, MANY = 0.5, 0.35
NAME_WORDS, MOST_VALUES = 3, 12
SHORT_REPLY_WORDS = 3

# Acts that support chats have in every trade. The first that fits is taken.
SET_PHRASES = {
    "offer_more": r"\banything (else|more)\b",
    "bye": r"\b(good ?)?bye\b|\bhave an? (\w+ )?(day|evening|night|weekend)\b|\btake care\b",
    "ask_to_wait": r"\b(one|a) (moment|minute|second)\b|\bplease (wait|hold)\b",
    "ask_to_repeat": r"(n't|not) (\w+ )?(understand|catch)\b|\b(rephrase|repeat)\b",
}
QUESTIONS = {
    "greet": r"\bhow (can|may) (i|we) (help|assist)\b",
    "offer": r"(^\W*|, )(would you like|do you want|(shall|should) (i|we)|(can|may) i (?!(get|have|ask|take|know)\b))",
    "confirm": r"\b(is|does) (that|this)\b|\b(correct|right)\?",
    "ask_yes_or_no": r"^\W*(do|does|did|have|has|is|are|was|were) (?!.*\b(your|number)\b)",
}
STATEMENTS = {
    "report_failure": r"\b(unfortunately|unable|cannot|can't|failed|unsuccessful)\b"
    r"|\b(sorry|afraid)\b.*(\bno\b|\bnot\b|n't)",
    "report_success": r"\bsuccessful|\b(ha(s|ve) been|(is|are) now|(i|we)('ve| have)) \w+(ed|nt)\b|\ball (done|set)\b",
    "apologize": r"\b(sorry|apolog)",
    "greet": r"^\W*(hello|hi|hey|welcome|good (morning|afternoon|evening))\b",
    "thank": r"^\W*thank(s| you)\b",
}
_ASKS = re.compile(
    r"[?？؟]|\b(please|kindly) (\w+ )?(provide|enter|tell|give|confirm|specify|share|send|state)\b"
    r"|\bneed your\b|\byour\b.*\bplease\W*$"
)
_OPEN = re.compile(r"\b(what|which|who|where|when|how|please)\b")
_ABOUT_A_PERSON = re.compile(r"name|\bwhom?\b")
_YES_OR_NO = re.compile(r"\W*(yes|yeah|yep|yup|no|nope)\b")
# What is asked for comes after one of these: "your date of birth", "how many nights", "which size".
_ASKED = re.compile(r"\b(?:your|the|what|which|how (?:many|much)|an?)\s+(?=((?:[\w'’-]+ ?){1,6}))")
# These ask for something that the question does not name.
_ADVERBS = {"when": "time", "where": "place"}


@dataclass(frozen=True)
class Exchange:
    """An agent's sentence, and the customer's next message."""

    said: str
    reply: str

    @cached_property
    def sentence(self) -> str:
        """Without its typed values."""
        return impersonal(self.said)


def asks(sentence: str) -> bool:
    return bool(_ASKS.search(sentence.casefold()))


def set_phrase(sentence: str) -> str:
    """The act that the sentence makes by its form alone, or ""."""
    phrases, text = SET_PHRASES | (QUESTIONS if asks(sentence) else STATEMENTS), sentence.casefold()
    return next((act for act, phrase in phrases.items() if re.search(phrase, text)), "")


def meaning(exchanges: Sequence[Exchange], customers: Customers) -> tuple[ActKey, SlotSpec | None] | None:
    """The act that these sentences make, with the slot's description if they ask for one. None if it has no name.

    `customers` has one for each exchange. Only what several of them share gets into a name or a description.
    """
    if not customers.shared([True] for _ in exchanges):
        return None
    if act := set_phrase(exchanges[0].said):
        return ActKey(GENERAL, act), None
    sentences = [each.sentence.casefold() for each in exchanges]
    gist = _common_keywords(sentences, customers)
    if _share(map(asks, sentences)) <= MOST:
        return (ActKey(GENERAL, as_name(gist)), None) if len(gist) > 1 else None
    replies = [each.reply for each in exchanges if each.reply]
    if _share(_YES_OR_NO.match(each.casefold()) for each in replies) > MOST:
        return ActKey(GENERAL, "ask_yes_or_no"), None
    kinds = Counter(kind for each in replies for kind in _kinds(each))
    # Streets and products often have people's names.
    if _share(map(_ABOUT_A_PERSON.search, sentences)) <= MOST:
        del kinds["name"]
    kind = next((kind for kind, count in kinds.most_common(1) if count >= MANY * len(replies)), "")
    name = _commonest([[asked_for(each)] for each in sentences], customers) or max(gist, key=len, default=kind)
    if not name:
        return None
    # Names that customers happen to share are no list of choices.
    values = () if "name" in name.split("_") else _values(exchanges, customers)
    if not (kind or values) and _share(map(_OPEN.search, sentences)) <= MOST:
        return None
    question = _commonest([[each.sentence] for each in exchanges], customers)
    return ActKey(CUSTOMER, REQUEST, name), SlotSpec("" if values else kind, values, description=question)


def _share(results: Iterable[object]) -> float:
    found = list(map(bool, results))
    return sum(found) / max(len(found), 1)


def _commonest(items: Sequence[Sequence[str]], customers: Customers) -> str:
    shared = customers.shared(items) - {""}
    return max(sorted(shared), key=lambda item: sum(item in each for each in items), default="")


def _common_keywords(sentences: Sequence[str], customers: Customers) -> list[str]:
    """The longest few keywords that most of the sentences have, in order. In any language, short words say little."""
    said = [list(dict.fromkeys(keywords(each))) for each in sentences]
    common = {word for word in customers.shared(said) if _share(word in each for each in said) > MOST}
    longest = sorted(common, key=lambda word: (-len(word), word))[:NAME_WORDS]
    return max(([word for word in each if word in longest] for each in said), key=len)


@lru_cache(maxsize=16_384)
def asked_for(question: str) -> str:
    """The first noun phrase that the question asks about, as in "account_number", or ""."""
    if adverb := re.search(rf"(?:^\W*|, |and )({'|'.join(_ADVERBS)})\b", question):
        return "_".join([*keywords(question)[-1:], _ADVERBS[adverb[1]]])
    for phrase in _ASKED.findall(question):
        taken: list[str] = []
        for word in re.sub(r" of (the|your) ", " of ", phrase).removeprefix("full ").split():
            if not (found := keywords(word)[:1]) and not (word == "of" and taken):
                break
            taken += found or [word]
        if name := "_".join(taken[:NAME_WORDS]).removesuffix("_of"):
            return name
    return ""


def _kinds(reply: str) -> list[str]:
    is_short = len(reply.split()) <= SHORT_REPLY_WORDS
    return list(dict.fromkeys(span.kind for span in typed_spans(reply) if is_short or span.sure))


def _values(exchanges: Sequence[Exchange], customers: Customers) -> tuple[str, ...]:
    """The short replies that several customers gave, the commonest first, if they make up many of the replies."""
    replies = [
        [word for word in keywords(impersonal(each.reply)) if word not in each.sentence.casefold()]
        for each in exchanges
    ]
    short = [[" ".join(words)] if 0 < len(words) <= NAME_WORDS else [] for words in replies]
    shared = customers.shared(short)
    counts = Counter(value for each in short for value in each if value in shared)
    return tuple(value for value, _ in counts.most_common(MOST_VALUES)) if counts.total() >= MANY * len(short) else ()
