"""What each part of the tracker adds on MultiWOZ: state edits saved with it left out, against the whole.

python -m tests.benchmarks.sdm_families

The pool's first 200 dialogs are labeled, and its last 300 are scored. The stages before the tracker are fitted once.
"""

import math
import tempfile
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np

import turnwise
from tests.conftest import CORPORA
from turnwise.engine.evaluation.labels import state_edits
from turnwise.engine.sdm import inference, training
from turnwise.engine.sdm import inference as pooling
from turnwise.engine.sdm.candidates import Candidate, hypotheses
from turnwise.engine.sdm.examples import lessons_of
from turnwise.engine.sdm.features import relational, replies
from turnwise.engine.sdm.features.observation import FAMILIES
from turnwise.engine.sdm.interactions import Scorer
from turnwise.engine.sdm.model import Sdm
from turnwise.storage.formats import read_dialogs
from turnwise.storage.project import Project

LABELED, SCORED = 200, 300


def prepare():
    """The turns to learn from and those to score, each with its evidence."""
    folder = CORPORA / "multiwoz"
    with tempfile.TemporaryDirectory() as scratch:
        project = Path(scratch, "project")
        turnwise.import_files(project, folder / "pool.json.zip", split="train", labeled=LABELED, tables=folder / "db")
        with Project.find(project) as opened:
            ontology = opened.store.model_ontology()
    dialogs = list(read_dialogs(folder / "pool.json.zip"))
    with mock.patch.object(training.SdmTrainer, "learn") as learn:
        model = Sdm.fit(dialogs[:LABELED], ontology)
    taught = [(replace(lesson, has_acts=False), evidence) for lesson, evidence in learn.call_args.args[0]]
    scored = [
        (lesson, [model._parts.evidence(window) for window in lesson.scene.windows()])
        for number, dialog in enumerate(dialogs[-SCORED:])
        for lesson in lessons_of(dialog, number, model._lexicon, model._parts.spans, (), recent=True)
    ]
    return taught, scored


def by_family(slot, node, evidence):
    options = [Candidate.of(slot, hypothesis, evidence) for hypothesis in node[1:]]
    changes = ({family.__name__: list(family(option)) for family in FAMILIES} for option in options)
    return [{"restated": list(replies.restated(node[0]))}, *changes]


def main():
    taught, scored = prepare()
    windows = [window for _, evidence in (*taught, *scored) for window in evidence]
    nodes = {(id(window), slot): hypotheses(slot, window) for window in windows for slot in window.active}
    rows = {
        (id(window), slot): by_family(slot, nodes[id(window), slot], window)
        for window in windows
        for slot in window.active
    }
    owners = [lesson.dialog for lesson, _ in scored]
    blank = np.bincount(owners, [len(lesson.outcome.changes) for lesson, _ in scored])

    def edits(without):
        def features(slot, node, evidence):
            kept = rows[id(evidence), slot]
            return [[each for family in row if family not in without for each in row[family]] for row in kept]

        cached = {"node_features": features, "hypotheses": lambda slot, evidence: nodes[id(evidence), slot]}
        factors = [relation for relation in relational.RELATIONS if relation.__name__ not in without]
        with (
            mock.patch.multiple(pooling, **cached),
            mock.patch.object(relational, "RELATIONS", factors),
        ):
            learner = training.SdmTrainer([], seed=0)
            learner.learn(taught, read_by=math.inf, done_by=math.inf)
            tracker = Scorer(learner.tracker.weights) if "hidden layer" in without else learner.tracker
            verdicts = [
                inference.judge(
                    inference.score_turn(evidence, (), tracker, learner.tagger), lesson.scene.lexicon, tracker
                )
                for lesson, evidence in scored
            ]
        counts = [
            state_edits(inference.decide(verdict, lesson.scene.last.state, "").state, lesson.outcome.state)
            for verdict, (lesson, _) in zip(verdicts, scored, strict=True)
        ]
        return np.bincount(owners, counts)

    whole = edits(())
    print(f"whole: {1 - whole.sum() / blank.sum():.3f}")
    draws = np.random.default_rng(0).integers(SCORED, size=(2_000, SCORED))
    factors = ["rivals", "equal", "in_table"]
    parts = {name: [name] for name in (*(family.__name__ for family in FAMILIES), "restated", *factors, "hidden layer")}
    for name, without in {"all relational factors": factors, **parts}.items():
        saved = edits(without) - whole
        low, high = np.percentile(100 * saved[draws].sum(axis=1) / blank[draws].sum(axis=1), (2.5, 97.5))
        print(f"{name}: {100 * saved.sum() / blank.sum():+.1f} points ({low:+.1f} to {high:+.1f})", flush=True)


if __name__ == "__main__":
    main()
