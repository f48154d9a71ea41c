"""End-to-end figures as functions of counts that add up over dialogs, so that resampling the dialogs is cheap."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol

from sacrebleu.metrics import BLEU

from turnwise.engine.evaluation.end_to_end.outputs import Output

# The counts of one dialog, or their sums over several.
Tally = Mapping[str, float]

ORDERS = (1, 2, 3, 4)
# Each figure's numerator, denominator and scale. A figure applies where its denominator was counted.
RATES = {
    "inform": ("informed", "goals", 100),
    "success": ("succeeded", "goals", 100),
    "match": ("right_offers", "offers", 100),
    "request_success": ("given_slots", "due_slots", 100),
}
MEANS = {
    "joint_goal_accuracy": ("right_states", "states", 1),
    "placeholders_per_response": ("placeholders", "responses", 1),
    "reference_placeholders_per_response": ("reference_placeholders", "responses", 1),
}


class Scorer(Protocol):
    """Counts what the figures need, for a fixed list of dialogs."""

    reads_templates: bool  # or else replies with their values filled in

    def tally(self, outputs: Sequence[Sequence[Output]]) -> list[Tally]:
        """The counts of each of its dialogs, given that dialog's outputs, which may stop short of its last turn."""


def total(tallies: Iterable[Tally]) -> Tally:
    sums: Counter[str] = Counter()
    for tally in tallies:
        sums.update(tally)
    return sums


def figures(counts: Tally) -> dict[str, float]:
    """The figures that apply. Combined = BLEU + the mean of Inform and Success, or of Match and Request Success."""
    rates, bleu = _ratios(counts, RATES), _bleu(counts)
    combined = {"combined": bleu + sum(rates.values()) / 2} if len(rates) == 2 else {}
    return rates | {"bleu": bleu} | combined | _ratios(counts, MEANS)


def count_ngrams(responses: Sequence[str], references: Sequence[str], *, by_character: bool = False) -> Tally:
    """BLEU's counts. `by_character` splits Chinese into characters, and leaves numbers and Latin words whole."""
    # `force` silences a warning about text that is already split into words, as some corpora's is.
    counted = BLEU(force=True, tokenize="zh" if by_character else "13a").corpus_score(responses, [references])
    return {
        "length": counted.sys_len,
        "reference_length": counted.ref_len,
        **{f"shared_{n}grams": count for n, count in zip(ORDERS, counted.counts, strict=True)},
        **{f"{n}grams": count for n, count in zip(ORDERS, counted.totals, strict=True)},
    }


def _bleu(counts: Tally) -> float:
    shared, written = ([int(counts[f"{kind}{n}grams"]) for n in ORDERS] for kind in ("shared_", ""))
    lengths = int(counts["length"]), int(counts["reference_length"])
    return BLEU.compute_bleu(shared, written, *lengths, smooth_method="exp").score


def _ratios(counts: Tally, ratios: Mapping[str, tuple[str, str, int]]) -> dict[str, float]:
    return {
        name: scale * counts[part] / counts[whole] for name, (part, whole, scale) in ratios.items() if counts.get(whole)
    }
