"""ConvLab-3's unified format, for export: a JSON list of dialogs with one speaker a turn."""

from collections import Counter
from collections.abc import Iterable
from typing import IO, Any

from turnwise.storage import jsontext
from turnwise.storage.formats import native
from turnwise.storage.records import Act, Dialog, nest

DATASET = "turnwise"


def write(dialogs: Iterable[Dialog], output: IO[str]) -> Counter[str]:
    lost: Counter[str] = Counter()
    counts: Counter[str] = Counter()
    output.write("[")
    for dialog in dialogs:
        split = "validation" if dialog.split == "dev" else dialog.split or "train"
        output.write(f"{',' if counts else ''}\n{jsontext.dumps(_record(dialog, split, counts[split]))}")
        counts[split] += 1
        lost["N-best lists"] += any(turn.nbest is not None for turn in dialog.turns)
        lost["extra keys from the imported files"] += bool(dialog.extra or any(turn.extra for turn in dialog.turns))
    output.write("\n]\n")
    return +lost


def _record(dialog: Dialog, split: str, index: int) -> dict[str, Any]:
    messages: list[dict[str, Any]] = []
    domains: list[str] = []
    for turn in dialog.turns:
        user: dict[str, Any] = {"speaker": "user", "utterance": turn.user, "utt_idx": len(messages)}
        system: dict[str, Any] = {"speaker": "system", "utterance": turn.system, "utt_idx": len(messages) + 1}
        if turn.state is not None:
            user["state"] = nest(turn.state)
            domains += user["state"]
        if turn.acts is not None:
            system["dialogue_acts"] = _acts(turn.acts, turn.system)
        messages += [user, system | native.stamp_to_json(turn)]
    return {
        "dataset": DATASET,
        "data_split": split,
        "dialogue_id": f"{DATASET}-{split}-{index}",
        "original_id": dialog.id,
        "domains": list(dict.fromkeys(domains)),
        "turns": messages,
        **({} if dialog.meta is None else {"meta": dict(dialog.meta)}),
        native.RESERVED: native.reserved_to_json(dialog),
    }


def _acts(acts: Iterable[Act], utterance: str) -> dict[str, list[dict[str, Any]]]:
    """An act with no value is binary; one whose value is a span of the utterance is non-categorical."""
    kinds: dict[str, list[dict[str, Any]]] = {"categorical": [], "non-categorical": [], "binary": []}
    for act in acts:
        record = {"intent": act.act, "domain": act.domain, "slot": act.slot}
        if not act.value:
            kinds["binary"].append(record)
        elif (start := utterance.find(act.value)) >= 0:
            kinds["non-categorical"].append(
                {**record, "value": act.value, "start": start, "end": start + len(act.value)}
            )
        else:
            kinds["categorical"].append({**record, "value": act.value})
    return kinds
