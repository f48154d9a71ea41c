"""What a slot's kind, name and description say of its values, and of the words that go with them."""

import re
from functools import lru_cache

from turnwise.engine.text.typed.vocabulary import FUNCTION_WORDS, standing
from turnwise.engine.text.words import content
from turnwise.storage.schema import SlotSpec


def _table(**lists: str) -> dict[str, str]:
    return {word: key for key, listed in lists.items() for word in listed.split()}


_KIND_OF_WORD = _table(
    email="email mail",
    date="date dob birthday birthdate deadline expiry",
    weekday="weekday day",
    time="time hour",
    amount="amount sum price cost fare fee balance budget salary income rent",
    address="address street",
    phone="phone telephone tel mobile cell fax",
    digits="digits account card ssn",
    pin="pin cvv cvc otp passcode zip zipcode",
    code="code id reference ref confirmation serial plate postcode iban voucher coupon",
    place="place city town country location area region origin destination where",
    name="name surname",
    title="title",
    number="number count quantity size age",
)
KINDS = tuple(dict.fromkeys(_KIND_OF_WORD.values()))
_PEOPLE = frozenset(
    """first last full given family middle maiden customer client user person caller contact holder account recipient
    payee sender passenger guest patient doctor agent employee member driver owner author artist actor
    director""".split()  # noqa: SIM905
)
_ENDS_HEAD = FUNCTION_WORDS - {"id", "no", "check"}
# In a slot's name, these pick one of its values and leave their kind alone.
_OF_A_LIST = frozenset({"type", "category", "class", "status", "method", "reason", "range", "kind", "mode"})

# Words of a slot's name, and the words that people use for the same thing.
START = "origin source departure depart leaving leave start starting from pickup outbound sender"
END = "destination arrival arrive to dropoff recipient target payee receiver"
RETURN = "return inbound end until"
_RELATED = {
    START: "from leave leaving depart departing start starting out_of pick_up onward outbound",
    END: "to into towards arrive arriving reach visit visiting going heading drop their his her",
    RETURN: "to until till through return returning back end ending",
    "passengers travelers travellers people party group guests adults riders seats tickets": "people person persons "
    "passengers travelers guests adults seats tickets of_us party group for",
    "in checkin": "arrive arriving",
    "out checkout": "leave leaving until till",
    "phone telephone mobile": "phone mobile cell contact call ph",
    "email": "mail",
    "account": "acct acc ac",
    "card": "credit debit",
    "ssn": "social",
    "amount": "charged pay paid send transfer",
    "dob birth birthday": "born birth birthday dob",
    "address": "live deliver",
}
# How people ask for a kind of value without naming the slot.
QUESTIONS = {
    "date": ("when", "day"),
    "weekday": ("when",),
    "time": ("when",),
    "place": ("where", "city"),
    "address": ("where",),
    "name": ("who", "whom"),
    "amount": ("much",),
    "number": ("many",),
}


@lru_cache(maxsize=4_096)
def name_words(name: str) -> tuple[str, ...]:
    """The words of a name such as "partySize", "party_size" or "partysize"."""
    parts = content(re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", re.sub(r"(?i)\be[-_ ]mail", "email", name)))
    return tuple(word for part in parts for word in _unglued(part[:40]) or (part,))


def _unglued(word: str, most: int = 3) -> tuple[str, ...]:
    """The English words that were run together to make a word, or none."""
    if standing(word) != "rare" or word in _KIND_OF_WORD:
        return (word,)
    for cut in range(len(word) - 3, 2, -1) if most > 1 else ():
        if standing(word[:cut]) in ("common", "known") and (rest := _unglued(word[cut:], most - 1)):
            return word[:cut], *rest
    return ()


def kind_of_slot(name: str, spec: SlotSpec) -> str:
    """One of KINDS, from the declared kind, the name, an alias or else the description. Empty if none says."""
    if spec.kind in KINDS:
        return spec.kind
    for text in (spec.kind, name, *spec.aliases):
        if _OF_A_LIST.intersection(said := name_words(text)[:8]):
            return ""
        if kind := _kind_of_phrase(said):
            return kind
    return _kind_of_phrase(name_words(spec.description)[:8])


def _kind_of_phrase(said: tuple[str, ...]) -> str:
    """The kind that a phrase's head names: "date" for both "payment date" and "date of payment"."""
    end = next((index for index, word in enumerate(said) if index and word in _ENDS_HEAD), len(said))
    kinds = [kind for word in said[:end] if (kind := _KIND_OF_WORD.get(word))]
    if said[:end][-1:] == ("no",):
        kinds.append("number")
    if not kinds or _OF_A_LIST.intersection(said[:end]):
        return "name" if said[:1] in (("who",), ("whom",)) or (end == 1 and said[0] in _PEOPLE) else ""
    if kinds[-1] == "name":
        owners = [word for word in said if _KIND_OF_WORD.get(word) != "name" and standing(word) != "function"]
        return "place" if "place" in kinds else "name" if not owners or _PEOPLE.intersection(owners) else "title"
    if kinds[-1] in ("number", "code", "address") and len(kinds) > 1:
        return kinds[-2] if kinds[-2] in ("email", "phone", "digits", "pin", "code") else kinds[-1]
    # An "order number" names a thing, where a "number of orders" counts them.
    if kinds[-1] == "number" and said[0] not in _KIND_OF_WORD and said[-1] in ("number", "no"):
        return "phone" if "contact" in said else "code"
    return kinds[-1]


@lru_cache(maxsize=4_096)
def related_words(name: str) -> tuple[str, ...]:
    """The words and pairs of words that go with a slot's name, as "from" does with "origin"."""
    said = name_words(name)
    found = (listed for names, listed in _RELATED.items() if not set(said).isdisjoint(names.split()))
    return tuple(word.replace("_", " ") for listed in found for word in listed.split())


def is_second(name: str) -> bool:
    """Whether a slot is the far end of something, such as a return date, which a bare value is seldom for."""
    return not set(name_words(name)).isdisjoint((*RETURN.split(), "recipient", "target", "payee", "receiver", "out"))
