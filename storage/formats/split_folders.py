"""Corpora that are distributed with a folder for each split, as Schema-Guided and MultiWOZ 2.2 are.

Only a folder inside the archive or folder that was named counts: it is part of the content, where a name is not.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, get_args

from turnwise.storage.formats.messages import each_dialog
from turnwise.storage.formats.sources import Source
from turnwise.storage.records import Dialog, Split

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
