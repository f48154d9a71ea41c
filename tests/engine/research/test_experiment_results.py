from dataclasses import replace

import pytest

from tests.tiny import toy_corpus
from turnwise.engine.evaluation.end_to_end.tallies import count_ngrams
from turnwise.engine.research.experiment.artifacts import Artifact, Folder
from turnwise.engine.research.experiment.grid import Arm, Grid, Length, Material
from turnwise.engine.research.experiment.results import gather
from turnwise.storage.settings import VlsSettings

DIALOGS, ONTOLOGY = toy_corpus(100)
ARMS = [Arm(method, replace(VlsSettings(), method=method)) for method in ("sup-only", "semi-vl")]


def test_intervals_are_paired_over_dialogs_and_over_the_seeds_that_both_arms_have(tmp_path):
    material, length = Material(DIALOGS[:1], DIALOGS[1:2], ONTOLOGY), Length(steps=1)
    folder = Folder(tmp_path, Grid([material], 3, ARMS, VlsSettings(), length, length, DIALOGS, ONTOLOGY), "1.0")
    words = count_ngrams(["a b c d"], ["a b c d"])
    informed = {(0, "sup-only"): 50, (0, "semi-vl"): 54, (1, "sup-only"): 50, (1, "semi-vl"): 58, (2, "semi-vl"): 50}
    for cell in folder.grid.cells():
        if count := informed.get((cell.seed, cell.arm.name)):
            responses = [{"goals": 1, "informed": int(n < count), "succeeded": 0, **words} for n in range(100)]
            for trained in (folder.start_of(cell), cell):
                folder.checkpoint(trained).make(lambda into: {})
            folder.scoring(cell, "responses").make(lambda into, tallies=responses: {"tallies": tallies})
            folder.scoring(cell, "edits").make(lambda into: {"tallies": [{"state": 1, "blank_state": 4}] * 100})

    found = gather(folder)
    alone, [gain] = found.rows[0].figures["inform"], found.differences
    # 1.96 standard errors of a share of one half, over 100 dialogs.
    assert (alone.value, alone.low, alone.high) == pytest.approx((50, 40.2, 59.8), abs=1)
    inform = gain.figures["inform"]
    assert (gain.seeds, inform.by_seed, inform.value) == ([0, 1], [4, 8], 6)
    assert 0 < inform.low < 3 and 9 < inform.high < 12
    assert found.unfinished == ["labeled-1/seed-2/sup-only"]


def test_work_that_fails_leaves_no_piece(tmp_path):
    def fail(into):
        (into / "half").touch()
        raise KeyboardInterrupt

    piece = Artifact(tmp_path / "piece", {})
    with pytest.raises(KeyboardInterrupt):
        piece.make(fail)
    assert piece.read() is None and not list(tmp_path.rglob("half"))
    assert [piece.make(lambda into: {}) for _ in range(2)] == [True, False]
