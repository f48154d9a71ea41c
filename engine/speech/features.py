"""The observation features of Lee (2013, section 3.2), a function for each, under the paper's equation numbers.

A feature's name opens with its family's, and never holds a value, which is what ties the weights across values.
"""

from collections.abc import Callable, Iterable, Mapping

from turnwise.engine.sdm.crf import Feature
from turnwise.engine.speech.ledger import Hypothesis, Ledger, Node, bin_of

Family = Callable[[Hypothesis, Node, Ledger], Iterable[Feature]]

# Counts stop here, or in a long dialog no change of mind could outweigh them.
MAX_COUNT = 4


def _frequencies(name: str, bins: Mapping[int, int]) -> list[Feature]:
    return [(f"{name} @{index}", min(count, MAX_COUNT)) for index, count in bins.items()] if bins else []


def inform(value: Hypothesis, node: Node, ledger: Ledger) -> Iterable[Feature]:
    """(4) How often the value was informed, in each bin of confidence."""
    return _frequencies("inform", value.informs)


def affirm(value: Hypothesis, node: Node, ledger: Ledger) -> Iterable[Feature]:
    """(5) The same for a yes to its confirmation."""
    return _frequencies("affirm", value.affirms)


def negate(value: Hypothesis, node: Node, ledger: Ledger) -> Iterable[Feature]:
    """(6) The same for a no to its confirmation, or a denial of it."""
    return _frequencies("negate", value.negates)


def impl_affirm(value: Hypothesis, node: Node, ledger: Ledger) -> Iterable[Feature]:
    """(7) The system confirmed it implicitly, and the user has not said no."""
    return ["impl_affirm"] if value.implied else ()


def max_score(value: Hypothesis, node: Node, ledger: Ledger) -> Iterable[Feature]:
    """(8) The bin of its highest score."""
    return [f"max_score @{bin_of(value.highest)}"] if value.informs else ()


def acc_score(value: Hypothesis, node: Node, ledger: Ledger) -> Iterable[Feature]:
    """(9) Its inform and affirm scores, less its negate scores."""
    return [("acc_score", max(min(value.accumulated, MAX_COUNT), -MAX_COUNT))] if value.accumulated else ()


def prior(value: Hypothesis, node: Node, ledger: Ledger) -> Iterable[Feature]:
    """(10) The bin of its share of the labels."""
    return [f"prior @{bin_of(value.prior)}"] if value.prior else ()


def canthelp(value: Hypothesis, node: Node, ledger: Ledger) -> Iterable[Feature]:
    """(11) The system has said that it cannot help with it."""
    return ["canthelp"] if value.refused else ()


def bias(value: Hypothesis, node: Node, ledger: Ledger) -> Iterable[Feature]:
    """(12) One for values and one for None. Empty and "dontcare", which the paper lacks, have theirs too."""
    return [f"bias {value.kind}"]


PAPER: tuple[Family, ...] = (inform, affirm, negate, impl_affirm, max_score, acc_score, prior, canthelp, bias)
