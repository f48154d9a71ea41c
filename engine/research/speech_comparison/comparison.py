"""The experiments of Lee (2013, section 5), with the focus baseline, our features, ablations and mismatch runs."""

import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from turnwise.engine.evaluation.scored_turns import scheduled
from turnwise.engine.research.speech_comparison import baselines
from turnwise.engine.research.speech_comparison.trials import Discriminative, Result, Trial
from turnwise.engine.sdm.spoken import features
from turnwise.engine.sdm.spoken.corpus import FeatureSet
from turnwise.engine.sdm.spoken.features import EXTRAS, PAPER, bias, words
from turnwise.engine.sdm.spoken.model import CARRIED
from turnwise.storage.records import Dialog
from turnwise.storage.schema import Ontology

DEPTHS = (1, 3, 5, None)
TOP, FOCUS, PBM, DM, SDM, LISTS, OURS = "top hypothesis", "focus", "PBM", "DM", "SDM", "SDM+ without words", "SDM+"
ALL_RELATIONS = "all relations"

PAPER_FEATURES = FeatureSet(PAPER)
NBEST_FEATURES = FeatureSet(tuple(family for family in FeatureSet().families if family is not words))
RELATIONS = tuple(relation.__name__ for relation in features.RELATIONS)
FAMILIES = tuple(family.__name__ for family in PAPER + EXTRAS if family is not bias)

# A key of `meta` is a condition if it has this many values at most, each with enough dialogs to train and test on.
MOST_VALUES, FEWEST_DIALOGS, MOST_CONDITIONS = 4, 30, 2

# By tracker.
Results = dict[str, Result]
Progress = Callable[[str, float], None]


@dataclass(frozen=True)
class Mismatch:
    """Trackers tested on dialogs where `key` is `value`, and trained on equally many where it is, or is not."""

    key: str
    value: str
    trained: int
    tested: int
    matched: Results
    mismatched: Results


@dataclass(frozen=True)
class Comparison:
    """All the results of a comparison."""

    depths: Mapping[int | None, Results]
    # By model, and by the family that was left out of it.
    ablations: Mapping[str, Results]
    mismatches: Sequence[Mismatch]


def compare(
    train: Sequence[Dialog],
    test: Sequence[Dialog],
    ontology: Ontology,
    *,
    keys: Sequence[str],
    ablate: bool,
    progress: Progress,
) -> Comparison:
    """Run every tracker at every depth of the lists. `keys` are those of `meta` to make mismatch runs on."""
    splits = [(key, *split) for key in keys for split in _splits(train, key)]
    # In units of about one fit.
    total, done = 6 * len(DEPTHS) + 3 + ablate * (2 * len(FAMILIES)) + 4 * len(splits), 0

    def begin(stage: str, cost: int) -> None:
        nonlocal done
        progress(stage, min(done / total, 1.0))
        done += cost

    trial = Trial(train, test, ontology)
    depths: dict[int | None, Results] = {}
    for depth in DEPTHS:
        begin(f"tracking with {depth or 'all'} of each list", 6)
        paper, ours = (
            Discriminative(trial, replace(feature_set, depth=depth)) for feature_set in (PAPER_FEATURES, FeatureSet())
        )
        depths[depth] = {
            TOP: trial.rule(baselines.top_hypothesis, depth),
            FOCUS: trial.rule(baselines.focus, depth),
            PBM: trial.generative(depth),
            DM: paper.result({CARRIED, *RELATIONS}),
            SDM: paper.result({CARRIED}),
            OURS: ours.result(),
        }
    begin("tracking without the words", 3)
    depths[None][LISTS] = Discriminative(trial, NBEST_FEATURES).result()

    # Words bring hypotheses of their own, so leaving them out is more than dropping columns.
    ablations: dict[str, Results] = {}
    if ablate:
        ablations = {SDM: {ALL_RELATIONS: depths[None][DM]}, OURS: {words.__name__: depths[None][LISTS]}}
        for name, model, lacking in ((SDM, paper, {CARRIED}), (OURS, ours, set())):
            groups = {each: {each} for each in (*FAMILIES, *RELATIONS) if each in model.families}
            for family, left_out in (groups | {ALL_RELATIONS: set(RELATIONS), CARRIED: {CARRIED}}).items():
                if family not in {*ablations[name], *lacking}:
                    begin(f"leaving each family out of {name}", 1)
                    ablations[name][family] = model.result(lacking | left_out)

    mismatches = []
    for key, value, held_out, *arms in splits:
        begin(f"mismatch on {key}", 4)
        matched, mismatched = (_learners(Trial(arm, held_out, ontology)) for arm in arms)
        mismatches.append(Mismatch(key, value, len(arms[0]), len(held_out), matched, mismatched))
    return Comparison(depths, ablations, mismatches)


def conditions(dialogs: Sequence[Dialog], key: str) -> dict[str, list[Dialog]]:
    """The dialogs by their value of a key of `meta`, or nothing if that is no basis for a mismatch run."""
    groups: dict[str, list[Dialog]] = {}
    for dialog in dialogs:
        if isinstance(value := (dialog.meta or {}).get(key), str | int | float):
            groups.setdefault(str(value), []).append(dialog)
    large = {value: groups[value] for value in sorted(groups) if len(groups[value]) >= FEWEST_DIALOGS}
    return large if len(large) >= 2 and len(groups) <= MOST_VALUES else {}


def default_keys(dialogs: Sequence[Dialog]) -> list[str]:
    """The first keys of `meta` that allow a mismatch run."""
    keys = sorted({key for dialog in dialogs for key in dialog.meta or ()})
    return [key for key in keys if conditions(dialogs, key)][:MOST_CONDITIONS]


def _splits(dialogs: Sequence[Dialog], key: str) -> Iterator[tuple[str, list[Dialog], list[Dialog], list[Dialog]]]:
    """Each value, a third of its dialogs to test on, and as many to train on from its others as from other values'."""
    rng, groups = random.Random(0), conditions(dialogs, key)
    for value, group in groups.items():
        own = rng.sample(group, len(group))
        held_out, rest = own[: len(own) // 3], own[len(own) // 3 :]
        others = [dialog for other in groups if other != value for dialog in groups[other]]
        size = min(len(rest), len(others))
        if any(map(any, scheduled(held_out))):
            yield value, held_out, rest[:size], rng.sample(others, size)


def _learners(trial: Trial) -> Results:
    return {
        FOCUS: trial.rule(baselines.focus, None),
        PBM: trial.generative(None),
        SDM: Discriminative(trial, PAPER_FEATURES).result({CARRIED}),
        OURS: Discriminative(trial, FeatureSet()).result(),
    }
