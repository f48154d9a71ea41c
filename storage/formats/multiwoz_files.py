"""What MultiWOZ keeps beside its dialogs: the lists of dev and test dialogs, the acts, and the entity tables."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

from turnwise.storage import jsontext, limits
from turnwise.storage.errors import BadInput
from turnwise.storage.formats.entity_tables import bundled_tables
from turnwise.storage.formats.jsonstream import at, check_nesting, open_json
from turnwise.storage.formats.shapes import as_optional_object
from turnwise.storage.formats.sources import Source
from turnwise.storage.records import Split
from turnwise.storage.schema import Ontology

LISTS: dict[str, Split] = {"vallistfile": "dev", "testlistfile": "test"}
ACTS = ("dialogue_acts", "system_acts")  # of 2.0 and 2.1, by the number of the turn
MESSAGE_ACTS = ("dialog_acts",)  # of 2.2, by the number of the message

_BYTES_AN_ENTRY = 200


def stem(source: Source) -> str:
    return source.filename.lower().partition(".")[0]


def is_table(source: Source) -> bool:
    return source.filename.lower().endswith("_db.json")


def bundled(sources: Sequence[Source], domains: Collection[str], notes: list[str]) -> Ontology:
    tables = {stem(source).removesuffix("_db"): source for source in sources if is_table(source)}
    return Ontology(tables=bundled_tables(tables, notes))


class Splits:
    """A dialog that is in neither list is for training, if there are lists at all."""

    def __init__(self, siblings: Iterable[Source]) -> None:
        self._listed: dict[str, Split] = {}
        for stem_, source in {stem(source): source for source in siblings if stem(source) in LISTS}.items():
            names = source.read_whole().split(maxsplit=limits.JSON_ITEMS)
            if len(names) > limits.JSON_ITEMS:
                raise BadInput(f"{source.name} lists more dialogs than the limit of {limits.JSON_ITEMS:,}.")
            # Some copies have made real JSON of these lists.
            self._listed |= {_bare(name.strip('[]",')): LISTS[stem_] for name in names}

    def of(self, dialog_id: str) -> Split | None:
        return self._listed.get(_bare(dialog_id), "train") if self._listed else None


class SeparateActs:
    """The entries of an acts file by dialog. They wait as text, which takes a tenth of the memory."""

    def __init__(self, siblings: Iterable[Source], stems: Collection[str]) -> None:
        self._entries: dict[str, bytes] = {}
        held = 0
        for source in (source for source in siblings if stem(source) in stems):
            with open_json(source) as stream:
                for line, name, value in stream.members():
                    with at(f"{line}, dialog {name[:60]!r}"):
                        check_nesting(as_optional_object(value, "its entry"))
                    self._entries[_bare(name)] = text = jsontext.dumps(value or {}).encode()
                    held += len(text) + len(name) + _BYTES_AN_ENTRY
                    if held > limits.ACTS_FILE_BYTES:
                        raise BadInput(
                            f"{line}: the acts pass the limit of {limits.ACTS_FILE_BYTES // limits.MEGABYTE} MB. "
                            "Import the corpus in parts."
                        )
                stream.finish()

    def of(self, dialog_id: str) -> dict[str, Any]:
        entry: dict[str, Any] = jsontext.loads(self._entries.get(_bare(dialog_id), b"{}").decode())
        return entry


def _bare(name: str) -> str:
    return name.removesuffix(".json")
