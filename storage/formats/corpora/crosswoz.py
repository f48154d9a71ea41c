"""Reading CrossWOZ: one JSON object of Chinese dialogs by id, each with a list of `messages`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from turnwise.storage.errors import BadInput
from turnwise.storage.formats.corpora import Reader
from turnwise.storage.formats.corpora.conventions import Message, each_message, paired
from turnwise.storage.formats.entity_tables import CROSSWOZ_DOMAINS
from turnwise.storage.formats.io.json_values import at, check_nesting, open_json
from turnwise.storage.formats.io.sources import Source
from turnwise.storage.jsontext import as_list, as_object, as_optional_object, as_text
from turnwise.storage.layers import STATE, check_dialog
from turnwise.storage.records import Act, Dialog, Slot
from turnwise.storage.schema import Schema, SlotSpec

# These would give the states away, so they are left out of meta.
_GOALS = {"goal", "final_goal", "task description"}

_PLACE = SlotSpec(kind="place", open=True)
# These columns list several things, of which the user names one or a few.
_ITEM = SlotSpec(open=True, match="includes")
_NEARBY = SlotSpec(kind="place", open=True, match="includes")
_BUDGET = SlotSpec(kind="price", match="at_most")
_SPECS = {
    "名称": _PLACE,
    "出发地": _PLACE,
    "目的地": _PLACE,
    "周边景点": _NEARBY,
    "周边餐馆": _NEARBY,
    "周边酒店": _NEARBY,
    "评分": SlotSpec(kind="rating", match="at_least"),
    "门票": _BUDGET,
    "人均消费": _BUDGET,
    "价格": _BUDGET,
    "游玩时间": SlotSpec(kind="duration"),
    "推荐菜": _ITEM,
    "酒店设施": _ITEM,
}
IMPLIED = Schema(
    slots={Slot(domain, name): spec for domain in CROSSWOZ_DOMAINS for name, spec in _SPECS.items()},
    roles={"inform": "inform", "request": "request", "recommend": "offer", "nooffer": "cannot_help"},
)


def recognises(source: Source) -> bool:
    with open_json(source) as stream:
        if stream.peek() != "{":
            return False
        _, key, first = next(stream.members(), ("", "", None))
    messages = first.get("messages") if isinstance(first, dict) and key != "meta" else None
    return isinstance(messages, list) and any(
        isinstance(message, dict) and message.get("role") in ("usr", "sys") for message in messages
    )


def read(sources: Sequence[Source], siblings: Sequence[Source]) -> Iterator[tuple[str, Dialog]]:
    for source in sources:
        with open_json(source) as stream:
            for line, name, value in stream.members():
                place = f"{line}, dialog {name[:60]!r}"
                with at(place):
                    dialog = _dialog(name, as_object(value, "a dialog"))
                yield place, dialog
            stream.finish()


def _dialog(name: str, record: Mapping[str, Any]) -> Dialog:
    turns = list(paired(each_message(record, "messages", "role", ("usr", "sys"), _message)))
    # The system's message carries the state, so a last turn with no answer keeps the state before it.
    if len(turns) > 1 and turns[-1].state is None and not turns[-1].system:
        turns[-1] = replace(turns[-1], state=turns[-2].state)
    meta = {key: item for key, item in record.items() if key != "messages" and key not in _GOALS}
    check_nesting(meta)
    dialog = Dialog(name, tuple(turns), meta=meta or None)
    check_dialog(dialog)
    return dialog


def _message(record: Mapping[str, Any], from_user: bool) -> Message:
    if "content" not in record:
        raise BadInput('it has no "content"')
    text = as_text(record["content"], '"content"')
    if from_user:
        return Message(True, text)
    state = (
        None if record.get("sys_state_init") is None else STATE.from_json(_without_results(record["sys_state_init"]))
    )
    given = record.get("dialog_act")
    return Message(False, text, state, None if given is None else tuple(map(_act, as_list(given, '"dialog_act"'))))


def _without_results(given: Any) -> dict[str, Any]:
    return {
        domain: {
            name: value
            for name, value in as_optional_object(slots, f"the state's domain {domain[:60]!r}").items()
            if name != "selectedResults"
        }
        for domain, slots in as_object(given, '"sys_state_init"').items()
    }


def _act(given: Any) -> Act:
    if not isinstance(given, list) or len(given) != 4:
        raise BadInput("an act must list an intent, a domain, a slot and a value")
    name, domain, slot, value = (as_text(part, "each part of an act") for part in given)
    slot, value = ("" if part == "none" else part for part in (slot, value))
    return Act(domain, name.lower(), slot, value)


READER = Reader("CrossWOZ", recognises, read, IMPLIED)
