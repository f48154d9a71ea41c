"""Slots as Schema-Guided and ConvLab describe them: a description, possible values, and whether those are all."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, get_args

from turnwise.storage import limits
from turnwise.storage.formats.io.sources import Source
from turnwise.storage.formats.messages import each_dialog
from turnwise.storage.jsontext import as_list, as_text, wrong
from turnwise.storage.records import DONTCARE, Dialog, Slot, Split, check_name, check_text
from turnwise.storage.schema import SlotSpec

# Both corpora end a slot's name with the sort of value that it takes.
_KINDS = {"time": "time", "date": "date", "city": "city"}


def checked_slot(domain: str, name: str) -> Slot:
    check_name(domain, "a domain's name")
    check_name(name, "a slot's name")
    return Slot(domain, name)


def declared_values(given: Any, what: str) -> tuple[str, ...]:
    texts = [as_text(value, f"each of {what}") for value in ([] if given is None else as_list(given, what))]
    for text in texts:
        check_text(text, "a slot's value", limits.VALUE_CHARACTERS)
    return tuple(dict.fromkeys(text for text in texts if text.strip() and text != DONTCARE))


def spec(name: str, record: Mapping[str, Any]) -> SlotSpec:
    categorical = record.get("is_categorical")
    if not isinstance(categorical, bool | None):
        raise wrong('"is_categorical"', "true or false", categorical)
    values = declared_values(record.get("possible_values"), '"possible_values"')
    return SlotSpec(
        kind=_kind(name, values),
        values=values,
        open=None if categorical is None else not (categorical and values),
        description=as_text(record.get("description"), '"description"'),
    )


def _kind(name: str, values: tuple[str, ...]) -> str:
    if values and all(map(str.isdecimal, values)):
        return "number"
    if {value.lower() for value in values} in ({"true", "false"}, {"yes", "no"}):
        return "boolean"
    return _KINDS.get(re.split(r"[\s_-]", name.lower())[-1], "")


# Corpora that are distributed with a folder for each split, as Schema-Guided and MultiWOZ 2.2 are.
#
# Only a folder inside the archive or folder that was named counts: it is part of the content, where a name is not.

SPLITS: dict[str, Split] = {"train": "train", "validation": "dev", "val": "dev", "dev": "dev", "test": "test"}


def read(sources: Sequence[Source], convert: Callable[[Mapping[str, Any]], Dialog]) -> Iterator[tuple[str, Dialog]]:
    """Training dialogs come first, for `--labeled`. An id that an earlier split used becomes `dev/ID` or `test/ID`."""
    earlier: set[str] = set()
    for split in (None, *get_args(Split)):
        names: set[str] = set()
        own = [source for source in sources if SPLITS.get(source.folder.lower()) == split]
        for place, dialog in each_dialog(own, convert):
            if split:
                names.add(dialog.id)
                dialog = replace(dialog, id=f"{split}/{dialog.id}" if dialog.id in earlier else dialog.id, split=split)
            yield place, dialog
        earlier |= names
