"""q_φ's edits saved after a few minutes of Turnwise's training, beside the stock loop's after four times as long.

    python -m tests.benchmarks.vls_race --minutes 5

Both learn from the same MultiWOZ pool dialogs, and propose for the same test dialogs, following their labels. The stock
loop takes one dialog a step, at a rate that warms up and then falls to zero. Neither side's loading is timed.
"""

import argparse
import random
import time
from dataclasses import replace
from itertools import count, islice

import torch

from tests.benchmarks.stock import MULTIWOZ, Stock, multiwoz
from turnwise.engine.evaluation.labels import count_edits
from turnwise.engine.vls.training.trainer import Trainer
from turnwise.storage.formats import read_dialogs
from turnwise.storage.settings import Settings, override

HANDICAP = 4
WARM_UP_STEPS = 10


def train_turnwise(labeled, ontology, settings, args):
    trainer = Trainer(labeled, [], ontology, replace(settings, q_share=1.0, method="sup-only"), seed=args.seed)
    started = time.monotonic()
    *_, last = trainer.run(seconds=60 * args.minutes)
    return trainer.inference(), last.step, time.monotonic() - started


def train_stock(labeled, ontology, settings, args):
    torch.manual_seed(args.seed)
    stock, rng = Stock(labeled, ontology, settings), random.Random(args.seed)
    examples = [stock.example(dialog, "q") for dialog in labeled]
    epochs = (example for _ in count() for example in rng.sample(examples, len(examples)))
    started, steps = time.monotonic(), 0
    while (done := (time.monotonic() - started) / (60 * HANDICAP * args.minutes)) < 1:
        steps += 1
        stock.optimizer.param_groups[0]["lr"] = args.stock_rate * min(1, steps / WARM_UP_STEPS) * (1 - done)
        stock.step(next(epochs))
    return stock.inference(), steps, time.monotonic() - started


SIDES = {"turnwise": train_turnwise, "stock": train_stock}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--minutes", type=float, default=5.0, help="Turnwise's; the stock loop gets four times as many")
    parser.add_argument("--labeled", type=int, default=200)
    parser.add_argument("--scored", type=int, default=100, help="test dialogs")
    parser.add_argument("--stock-rate", type=float, default=2e-4, help="the stock loop's peak learning rate")
    parser.add_argument("--only", choices=SIDES)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    args = parser.parse_args()

    settings = override(Settings(), args.set).vls
    pool, ontology = multiwoz(args.labeled)
    scored = list(islice(read_dialogs(MULTIWOZ / "test.json.zip"), args.scored))
    for side in [args.only] if args.only else SIDES:
        q, steps, seconds = SIDES[side](pool[: args.labeled], ontology, settings, args)
        edits = count_edits(scored, q.propose(scored, ontology))
        saved = f"{edits.saved:.3f} (state {edits.state_saved:.3f}, acts {edits.acts_saved:.3f})"
        print(f"{side}: {steps} steps in {seconds:.0f} s; edits saved on {len(scored)} dialogs {saved}", flush=True)


if __name__ == "__main__":
    main()
