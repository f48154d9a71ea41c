"""p_θ's end-to-end scores on MultiWOZ once the whole pool is labeled.

    python -m tests.benchmarks.vls_all_labeled FOLDER --minutes 22 [--start CHECKPOINT]

`--start` goes on from an experiment's checkpoint, as a project does when more labels come. Only p_θ trains. A FOLDER
that holds a model already is only scored.
"""

import argparse
import json
from pathlib import Path

from tests.benchmarks.stock import MULTIWOZ
from turnwise.engine.evaluation.end_to_end.scoring import bot_figures, choose_scorer, generate
from turnwise.engine.evaluation.end_to_end.tallies import total
from turnwise.engine.jobs.train import peak_memory_gb
from turnwise.engine.research.experiment.pools import Pool
from turnwise.engine.vls.presets import load_bot
from turnwise.engine.vls.training.trainer import Trainer
from turnwise.storage.settings import VlsSettings


def train(material, args):
    settings = VlsSettings(method="sup-only", q_share=0.0)
    trainer = Trainer(material.labeled, [], material.ontology, settings, resume=args.start)
    *_, last = trainer.run(seconds=60 * args.minutes)
    trainer.save(args.folder)
    print(f"{last.step} steps on {last.labeled_seen} dialogs, in {peak_memory_gb():.2f} GB", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--minutes", type=float, default=60.0)
    parser.add_argument("--start", type=Path)
    args = parser.parse_args()

    pool = Pool([MULTIWOZ / "pool.json.zip"], MULTIWOZ / "test.json.zip", [], schema=None, tables=MULTIWOZ / "db")
    material = pool.material(len(pool.dialogs))
    if not (args.folder / "p").exists():
        train(material, args)
    scorer = choose_scorer(pool.test, pool.ontology(pool.test))
    outputs = generate(load_bot(args.folder / "p"), pool.test, material.ontology, templates=True, progress=print)
    print(json.dumps(bot_figures(total(scorer.tally(outputs))), indent=1))


if __name__ == "__main__":
    main()
