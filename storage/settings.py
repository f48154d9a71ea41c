"""The settings of `turnwise.toml`, one dataclass a section, with their defaults.

A field's metadata bounds it: `min` and `max` (inclusive), or `choices`.
"""

import difflib
import math
import tomllib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import Field, dataclass, field, fields, is_dataclass, replace
from pathlib import Path
from typing import Any

import tomli_w

from turnwise.storage.errors import BadInput
from turnwise.storage.formats.io.sources import Source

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


FORMAT = 1

_SECTIONS = {name: section for name, section in vars(Settings()).items() if is_dataclass(section)}
_FIELDS: dict[str, Field[Any]] = {
    f"{name}.{field.name}": field for name, section in _SECTIONS.items() for field in fields(section)
}
_KINDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text in quotes"}


def template() -> str:
    """A new project's file. The defaults are comments, so that a later release's better ones take effect."""
    lines = tomli_w.dumps({name: vars(section) for name, section in _SECTIONS.items()}).splitlines()
    settings = "\n".join(f"# {line}" if "=" in line else line for line in lines)
    return f"# This project's settings. Remove a line's # to change its default.\nformat = {FORMAT}\n\n{settings}\n"


def load(path: Path) -> Settings:
    """The file's settings over the defaults. A missing file means the defaults."""
    settings = Settings()
    if not path.exists():
        return settings
    text = Source.of_file(path).read_whole()
    try:
        document = tomllib.loads(text)
        if (version := document.pop("format", FORMAT)) != FORMAT:
            raise BadInput(f"its format is {version!r}, and this release reads format {FORMAT}. Upgrade Turnwise.")
        for section, values in document.items():
            if not isinstance(values, dict):
                raise _unknown(section)
            for key, value in values.items():
                settings = _with(settings, f"{section}.{key}", value)
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{path} is not valid TOML: {error}") from None
    except BadInput as error:
        raise BadInput(f"{path}: {error}") from None
    return settings


def override(settings: Settings, assignments: Iterable[str]) -> Settings:
    """Apply assignments such as `vls.layers=3`. Text needs no quotes."""
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise BadInput(f"--set needs KEY=VALUE, as in vls.layers=3, but got {assignment!r}.")
        if key not in _FIELDS:
            raise _unknown(key)
        settings = _with(settings, key, _parsed(text, type(_FIELDS[key].default)))
    return settings


def _parsed(text: str, kind: type) -> Any:
    """The text as the setting's type or, failing that, as it is."""
    if kind is bool:
        return {"true": True, "false": False}.get(text.lower(), text)
    with suppress(ValueError):
        return kind(text.strip("\"'"))
    return text


def _unknown(key: str) -> BadInput:
    close = [name for name in _FIELDS if name.endswith(f".{key}")] or difflib.get_close_matches(key, _FIELDS, n=1)
    hint = f"Did you mean {close[0]}?" if close else f"The settings are {', '.join(_FIELDS)}."
    return BadInput(f"{key!r} is not a setting. {hint}")


def _with(settings: Settings, key: str, value: Any) -> Settings:
    if key not in _FIELDS:
        raise _unknown(key)
    kind: type = type(_FIELDS[key].default)
    bounds = _FIELDS[key].metadata
    if kind is float and type(value) is int:
        value = float(str(value))
    if type(value) is not kind or (isinstance(value, float) and not math.isfinite(value)):
        raise BadInput(f"{key} must be {_KINDS[kind]}, not {value!r}.")
    if "choices" in bounds and value not in bounds["choices"]:
        raise BadInput(f"{key} must be one of {', '.join(bounds['choices'])}, not {value!r}.")
    if "min" in bounds and value < bounds["min"]:
        raise BadInput(f"{key} must be at least {bounds['min']}, not {value}.")
    if "max" in bounds and value > bounds["max"]:
        raise BadInput(f"{key} must be at most {bounds['max']}, not {value}.")
    section, name = key.split(".")
    changes = {name: value} | (_preset_defaults(str(value), settings) if key == "vls.preset" else {})
    changed = {section: replace(getattr(settings, section), **changes)}
    return replace(settings, given={**settings.given, key: value}, **changed)


def _preset_defaults(preset: str, settings: Settings) -> dict[str, Any]:
    """What taking up a preset changes, and what leaving the present one changes back."""
    defaults = {name: getattr(VlsSettings(), name) for name in PRESETS[settings.vls.preset]} | dict(PRESETS[preset])
    return {name: value for name, value in defaults.items() if f"vls.{name}" not in settings.given}
