"""What each dialog's customer said, and counting how many different customers have something in common."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence
from typing import NamedTuple, TypeVar

from turnwise.engine.text.privacy import SEVERAL
from turnwise.engine.text.words import key_of
from turnwise.storage.records import DONTCARE, Dialog, Slot, fold

T = TypeVar("T", bound=Hashable)

# An e-mail address, five digits or more in any grouping, or two capitalised words in mid-sentence.
_IDENTIFIER = re.compile(
    r"(?<![\w.+-])[\w.+-]+@[\w.-]*\w|\d(?:[ -]?\d){4,}|(?<=[\w,:] )[A-ZÀ-Þ][^\W\dA-Z]+ [A-ZÀ-Þ][^\W\dA-Z]+"
)
_CUSTOMER_FIELD = re.compile("customer|client|user|visitor|requester|contact|mail|phone|account", re.IGNORECASE)
_FIELD_OF_MANY = re.compile("type|tier|plan|segment|status|lang|country|reason|agent", re.IGNORECASE)
MOST_HOLDERS = 0.75  # what more of the dialogs have than this, such as the company's own name, identifies nobody


class _Customer(NamedTuple):
    messages: frozenset[str]
    identifiers: frozenset[str]

    def may_be(self, other: "_Customer") -> bool:
        """Whether one dialog is a copy of the other, or of its opening, or both name the same person."""
        is_copy = self.messages <= other.messages or other.messages <= self.messages
        return is_copy or not self.identifiers.isdisjoint(other.identifiers)


class Customers:
    """The customers of some dialogs. Copies of a dialog count as one customer, and so do a person's several visits."""

    def __init__(self, dialogs: Sequence[Dialog], private: Collection[Slot]) -> None:
        found = [_Customer(_messages(dialog), _identifiers(dialog, private)) for dialog in dialogs]
        holders = Counter(identifier for customer in set(found) for identifier in customer.identifiers)
        most = max(2 * SEVERAL, MOST_HOLDERS * len(set(found)))
        general = {identifier for identifier, count in holders.items() if count > most}
        self._customers = [customer._replace(identifiers=customer.identifiers - general) for customer in found]

    def shared(self, items: Iterable[Iterable[T]]) -> set[T]:
        """Given each dialog's items, in the dialogs' order, those that several different customers have."""
        holders: dict[T, list[_Customer]] = defaultdict(list)
        for customer, own in zip(self._customers, items, strict=True):
            for item in set(own):
                if len(known := holders[item]) < SEVERAL and not any(map(customer.may_be, known)):
                    known.append(customer)
        return {item for item, known in holders.items() if len(known) == SEVERAL}


def labeled_values(dialog: Dialog) -> list[tuple[Slot, str]]:
    pairs = dict.fromkeys(pair for turn in dialog.turns for pair in (turn.state or {}).items())
    return [(slot, value) for slot, value in pairs if fold(value) != DONTCARE]


def customer_fields(dialog: Dialog) -> list[str]:
    """The values in the dialog's metadata that say who its customer is."""
    return [
        str(value)
        for name, value in (dialog.meta or {}).items()
        if isinstance(value, str | int) and value and _CUSTOMER_FIELD.search(name) and not _FIELD_OF_MANY.search(name)
    ]


def _messages(dialog: Dialog) -> frozenset[str]:
    return frozenset(" ".join(turn.user.casefold().split()) for turn in dialog.turns)


def _identifiers(dialog: Dialog, private: Collection[Slot]) -> frozenset[str]:
    said = (found for turn in dialog.turns for found in _IDENTIFIER.findall(turn.user))
    labeled = (value for slot, value in labeled_values(dialog) if slot in private)
    return frozenset(key_of(text).replace(" ", "") for text in (*said, *labeled, *customer_fields(dialog)))
