"""How much imported guesses of each quality add to the proposals on MultiDoGO, through the Python API.

python -m tests.benchmarks.suggestions [--model sdm|fast] [--labeled N] [--order before|after] [--pool] [SOURCE ...]

Each source is the true labels, spoiled in one way. It covers the labeled dialogs and the scored ones, which are in the
project's test split. --pool scores 150 more dialogs of the pool in place of the test file.
"""

import argparse
import random
import tempfile
from dataclasses import replace
from itertools import islice
from pathlib import Path

import turnwise
from tests.conftest import CORPORA
from tests.projects import write_dialogs
from turnwise.storage.formats import read_dialogs
from turnwise.storage.project import Project
from turnwise.storage.records import apply_changes, changes_between

DOMAINS = ("airline", "fastfood", "finance")
FIGURES = ("state_edits_saved", "intent_edits_saved", "calibration_error")


class Spoiler:
    """Spoils a share of the labels, with values and intents from other dialogs."""

    def __init__(self, dialogs, share, seed):
        self.share, self.rng = share, random.Random(seed)
        turns = [turn for dialog in dialogs for turn in dialog.turns]
        self.pairs = [pair for dialog in dialogs for pair in dialog.turns[-1].state.items()]
        self.intents = [turn.intents for turn in turns]

    def strikes(self):
        return self.rng.random() < self.share

    def wrong(self, slot, right):
        others = [value for each, value in self.pairs if each == slot and value != right]
        return self.rng.choice(others or [value for _, value in self.pairs])

    def by_changes(self, dialog, spoil):
        """The states that follow from each turn's spoiled changes, so that a mistake stays in the later ones."""
        truth, state = {}, {}
        for turn in dialog.turns:
            state = apply_changes(state, spoil(changes_between(truth, turn.state), turn))
            truth = turn.state
            yield state

    def lasting(self, dialog):
        """A wrong value, which the later states keep."""
        return self.by_changes(
            dialog, lambda changes, _: {s: self.wrong(s, v) if self.strikes() else v for s, v in changes.items()}
        )

    def plausible(self, dialog):
        """The same, with a run of the turn's own words as the wrong value."""

        def words(turn, right):
            said = turn.user.split()
            runs = [" ".join(said[start : start + size]) for start in range(len(said)) for size in (1, 2, 3)]
            return self.rng.choice([run for run in runs if run != right] or [""])

        return self.by_changes(
            dialog, lambda changes, turn: {s: words(turn, v) if self.strikes() else v for s, v in changes.items()}
        )

    def slots(self, dialog):
        """A value is dropped, or a slot that was never given is added. The later states keep either."""

        def spoil(changes, _):
            kept = dict(changes)
            for slot in (slot for slot in changes if self.strikes()):
                if self.rng.random() < 0.5:
                    del kept[slot]
                else:
                    kept.setdefault(*self.rng.choice(self.pairs))
            return kept

        return self.by_changes(dialog, spoil)

    def values(self, dialog):
        """Each value of each turn's state may be wrong, whatever the turn before had."""
        return ({s: self.wrong(s, v) if self.strikes() else v for s, v in t.state.items()} for t in dialog.turns)

    def turns(self, dialog):
        """A turn's whole state may be that of no dialog in particular."""
        return (self.any_state() if self.strikes() else turn.state for turn in dialog.turns)

    def any_state(self):
        return dict(self.rng.sample(self.pairs, self.rng.randrange(4)))

    def spoil(self, dialog, way):
        turns = (
            replace(turn, state=state, intents=self.rng.choice(self.intents) if self.strikes() else turn.intents)
            for turn, state in zip(dialog.turns, getattr(self, way)(dialog), strict=True)
        )
        return replace(dialog, turns=tuple(turns))


# The way of spoiling, and the share of the labels that it strikes.
SOURCES = {
    "none": None,
    **{way: (way, 0.1) for way in ("lasting", "plausible", "slots", "values", "turns")},
    "half": ("plausible", 0.5),
    "random": ("turns", 1.0),
}


def measure(domain, args):
    """Each source's scores. They take turns in one project, so the encoder, which reads no guesses, is fitted once."""
    pool = list(islice(read_dialogs(CORPORA / "multidogo" / f"{domain}-pool.jsonl.zip"), args.labeled + 350))
    test = pool[-150:] if args.pool else list(read_dialogs(CORPORA / "multidogo" / f"{domain}-test.jsonl.zip"))
    dialogs = [replace(each, split="train") for each in pool[: args.labeled]]
    dialogs += [replace(each, split="test") for each in test]
    with tempfile.TemporaryDirectory() as scratch:
        folder, project = Path(scratch), Path(scratch) / "project"
        labels = write_dialogs(folder / "labels.jsonl", dialogs)
        for number, source in enumerate(args.sources):
            if args.order == "after":
                turnwise.import_files(project, labels)
            if SOURCES[source]:
                way, share = SOURCES[source]
                spoiler = Spoiler(pool, share, args.seed)
                guesses = write_dialogs(folder / "guesses.jsonl", [spoiler.spoil(each, way) for each in dialogs])
                turnwise.import_files(project, guesses, suggestions=source)
            if args.order == "before":
                turnwise.import_files(project, labels)
            turnwise.train(project, model="sdm" if number else args.model)
            yield source, turnwise.evaluate(project)
            if SOURCES[source]:
                with Project.open(project) as opened:
                    opened.store.suggestions.remove(source)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sources", nargs="*", default=list(SOURCES))
    parser.add_argument("--model", choices=("sdm", "fast"), default="sdm")
    parser.add_argument("--labeled", type=int, default=20)
    parser.add_argument("--order", choices=("before", "after"), default="after", help="the first source, to the labels")
    parser.add_argument("--domains", nargs="+", default=DOMAINS)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--pool", action="store_true")
    args = parser.parse_args()
    print(f"{'':24}" + "".join(f"{figure:20}" for figure in FIGURES))
    for domain in args.domains:
        for source, report in measure(domain, args):
            print(f"{domain:10}{source:14}" + "".join(f"{report[figure]:<20.3f}" for figure in FIGURES), flush=True)


if __name__ == "__main__":
    main()
