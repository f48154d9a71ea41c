"""The settings of `turnwise.toml`, one dataclass a section, with their defaults.

A field's metadata bounds it: `min` and `max` (inclusive), or `choices`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

METHODS = ("semi-vl", "semi-st", "sup-only")
# Each preset, with the defaults of `[vls]` that it changes.
PRESETS: Mapping[str, Mapping[str, Any]] = {
    "compact": {},
    "paper": {"tune": "all", "learning_rate": 1e-4, "q_share": 0.5, "kl_pull": 1.0, "guide_weight": 0.0},
}
# Semi-ST's loss, on the answer alone or on h too, and whether h enters by the straight-through trick.
SELF_TRAININGS = ("response-stt", "response", "joint-stt", "joint")
ORDERS = ("informative", "random", "file")
# Each choice of `team.blind`, with the splits that it has labeled without proposals.
BLIND_SPLITS: Mapping[str, tuple[str, ...]] = {"off": (), "test": ("test",), "dev-and-test": ("dev", "test")}


@dataclass(frozen=True)
class VlsSettings:
    preset: str = field(default="compact", metadata={"choices": PRESETS})
    backbone: str = "distilbert/distilgpt2"
    layers: int = field(default=0, metadata={"min": 0})
    tune: str = field(default="attention", metadata={"choices": ("attention", "all")})
    method: str = field(default="semi-vl", metadata={"choices": METHODS})
    self_training: str = field(default="response-stt", metadata={"choices": SELF_TRAININGS})
    precision: str = field(default="auto", metadata={"choices": ("auto", "fp32", "bf16")})
    learning_rate: float = field(default=2e-4, metadata={"min": 0.0, "max": 1.0})
    batch_size: int = field(default=0, metadata={"min": 0})
    q_share: float = field(default=0.68, metadata={"min": 0.0, "max": 1.0})
    semi_share: float = field(default=0.25, metadata={"min": 0.0, "max": 1.0})
    kl_weight: float = field(default=0.5, metadata={"min": 0.0})
    kl_pull: float = field(default=0.1, metadata={"min": 0.0, "max": 1.0})
    guide_weight: float = field(default=1.0, metadata={"min": 0.0})


@dataclass(frozen=True)
class RetrainSettings:
    sdm_after_saves: int = field(default=3, metadata={"min": 1})
    vls_after_labels: int = field(default=25, metadata={"min": 1})
    vls_after_minutes: float = field(default=30.0, metadata={"min": 0.01})
    vls_minutes: float = field(default=10.0, metadata={"min": 0.01})


@dataclass(frozen=True)
class QueueSettings:
    order: str = field(default="random", metadata={"choices": ORDERS})
    lease_minutes: float = field(default=30.0, metadata={"min": 0.01})


@dataclass(frozen=True)
class TeamSettings:
    twice: float = field(default=0.0, metadata={"min": 0.0, "max": 1.0})
    blind: str = field(default="test", metadata={"choices": BLIND_SPLITS})


@dataclass(frozen=True)
class Settings:
    vls: VlsSettings = field(default_factory=VlsSettings)
    retrain: RetrainSettings = field(default_factory=RetrainSettings)
    queue: QueueSettings = field(default_factory=QueueSettings)
    # No section: what the user set, by keys such as "vls.layers". A preset leaves these alone.
    given: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)
    team: TeamSettings = field(default_factory=TeamSettings)
