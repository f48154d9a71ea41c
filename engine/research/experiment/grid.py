"""An experiment's grid: the arms that it compares, its cells and their data."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import NamedTuple

from turnwise.storage.records import Dialog, nest
from turnwise.storage.schema import Ontology
from turnwise.storage.settings import VlsSettings

PRETRAINED = "pretrained"


@dataclass(frozen=True)
class Length:
    """How long one stage trains."""

    minutes: float | None = None
    steps: int | None = None

    @property
    def seconds(self) -> float | None:
        return None if self.minutes is None else 60 * self.minutes


@dataclass(frozen=True)
class Arm:
    """One training method with its settings: a row of the table."""

    name: str
    settings: VlsSettings
    varies: str = ""  # the arm whose settings it overrides


@dataclass(frozen=True)
class Material:
    """The training data for one number of labels, with the ontology that importing it would give a project."""

    labeled: Sequence[Dialog]
    unlabeled: Sequence[Dialog]
    ontology: Ontology

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint([*self.labeled, *self.unlabeled], self.ontology)


class Cell(NamedTuple):
    """One model to train and score."""

    material: Material
    seed: int
    arm: Arm

    @property
    def labeled(self) -> int:
        return len(self.material.labeled)

    @property
    def name(self) -> str:
        """Also its path in the experiment's folder."""
        return f"labeled-{self.labeled}/seed-{self.seed}/{self.arm.name}"


@dataclass(frozen=True)
class Grid:
    """All that an experiment was asked for."""

    materials: Sequence[Material]
    seeds: int
    arms: Sequence[Arm]
    settings: VlsSettings
    pretraining: Length
    second_stage: Length
    test: Sequence[Dialog]
    test_ontology: Ontology  # for the scorer alone

    @property
    def pretrained(self) -> Arm:
        return Arm(PRETRAINED, replace(self.settings, method="sup-only"))

    @cached_property
    def test_fingerprint(self) -> str:
        return fingerprint(self.test, self.test_ontology)

    def cells(self) -> Iterator[Cell]:
        """The table's cells, a whole seed at a time. With nothing unlabeled there is no second stage."""
        for seed in range(self.seeds):
            for material in self.materials:
                yield from (
                    Cell(material, seed, arm) for arm in (self.arms if material.unlabeled else [self.pretrained])
                )


def fingerprint(dialogs: Sequence[Dialog], ontology: Ontology) -> str:
    """A digest of the content, which survives moving or repacking the files."""
    schema = ontology.schema
    specs = nest({slot: asdict(spec) for slot, spec in schema.slots.items()})
    known = [specs, dict(schema.roles), sorted(schema.acts), schema.relations, dict(ontology.tables)]
    digest = hashlib.sha256(json.dumps(known, sort_keys=True).encode())
    for dialog in dialogs:
        turns = [
            [turn.user, turn.system, turn.state and nest(turn.state), [[*a.key, a.value] for a in turn.acts or ()]]
            for turn in dialog.turns
        ]
        digest.update(json.dumps([dialog.id, (dialog.meta or {}).get("goal"), turns], sort_keys=True).encode())
    return digest.hexdigest()[:16]
