"""What the second stage does to q_φ and p_θ, at about the steps that 30 minutes give on two cores.

    python tests/benchmarks/semi_vl.py pool.json.zip db/ --seed 0 --set vls.kl_pull=1

Of the corpus's dialogs, the first 170 are labeled, those from 500 on are unlabeled, and 200 to 399 are scored.
"""

import argparse
import tempfile
from pathlib import Path

from turnwise.engine.evaluation.labels import count_edits
from turnwise.engine.vls.training import Trainer
from turnwise.storage.formats import read_dialogs
from turnwise.storage.importing import import_files
from turnwise.storage.project import Project
from turnwise.storage.settings import Settings
from turnwise.storage.settings_file import override

STEPS = 1_410
# Shares of steps, not of time: a step of the second stage costs four of the first's.
DEFAULTS = ["vls.semi_share=0.08", "vls.batch_size=1", "vls.precision=fp32"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("tables", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--set", action="append", default=[])
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        import_files(Path(folder), [args.corpus], labeled=170, split="train", tables=args.tables)
        with Project.open(Path(folder)) as project:
            ontology = project.store.ontology()
    dialogs = list(read_dialogs(args.corpus))
    scored = dialogs[200:400]
    settings = override(Settings(), [*DEFAULTS, *args.set]).vls
    trainer = Trainer(dialogs[:170], dialogs[500:], ontology, settings, seed=args.seed)

    def report(when):
        edits = count_edits(scored, trainer.inference().propose(scored, ontology))
        state, acts = 1 - edits.state / edits.blank_state, 1 - edits.acts / edits.blank_acts
        loss = trainer.bot().response_loss(scored[:60], ontology)
        print(f"{when}: state edits saved {state:.3f}, act edits saved {acts:.3f}, response loss {loss:.3f}")

    for progress in trainer.run(steps=STEPS):
        if progress.stage == "supervised" and progress.fraction >= 1 - settings.semi_share - 1e-6:
            report(f"supervised, step {progress.step}")
    report(f"{progress.stage}, {progress.unlabeled_seen} unlabeled dialogs")


if __name__ == "__main__":
    main()
