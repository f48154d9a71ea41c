"""A turn's hypotheses as JSON, for the database and for checkpoints."""

from collections.abc import Mapping
from typing import Any

from turnwise.storage.records import ActKey, Slot, TurnHypotheses


def hypotheses_to_json(turn: TurnHypotheses) -> dict[str, Any]:
    return {
        "changes": list(turn.changes.items()),
        "acts": turn.acts,
        "slot_odds": [(slot, float(p)) for slot, p in turn.slot_odds.items()],
        "value_odds": [(slot, _plain(odds)) for slot, odds in turn.value_odds.items()],
        "act_odds": [(act, float(p)) for act, p in turn.act_odds.items()],
        "intent_odds": None if turn.intent_odds is None else _plain(turn.intent_odds),
        "label_odds": {name: _plain(odds) for name, odds in turn.label_odds.items()},
    }


def _plain(odds: Mapping[str, float]) -> dict[str, float]:
    return {name: float(p) for name, p in odds.items()}


def hypotheses_from_json(stored: dict[str, Any]) -> TurnHypotheses:
    return TurnHypotheses(
        changes={Slot(*slot): value for slot, value in stored["changes"]},
        acts=tuple(ActKey(*act) for act in stored["acts"]),
        slot_odds={Slot(*slot): p for slot, p in stored["slot_odds"]},
        value_odds={Slot(*slot): odds for slot, odds in stored["value_odds"]},
        act_odds={ActKey(*act): p for act, p in stored["act_odds"]},
        intent_odds=stored.get("intent_odds"),
        label_odds=stored.get("label_odds", {}),
    )
