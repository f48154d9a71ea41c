"""What the spoken tracker believes before any label. Training is penalised for moving away from these."""

from turnwise.engine.sdm.crf import Weights
from turnwise.engine.sdm.prior import DECLARED
from turnwise.engine.speech.transitions import STAY

RELATIONS: Weights = {f"declared {name}": weight for name, weight in DECLARED.items()}

# A value enters when it is heard, more readily an empty slot or one that was asked for, and stays until it is denied.
TRANSITIONS: Weights = {
    "bias value": -6.0,
    "bias dontcare": -6.0,
    "bias empty": -7.0,
    "bias none": -5.0,
    "recency level": 4.5,
    "recency score": 4.0,
    "asked asked heard": 1.0,
    "asked this affirm": 8.0,
    "words match": 2.0,
    "intent restart empty": 8.0,
    f"{STAY}bias empty": -1.0,
    f"{STAY}recency level": 2.0,
    f"{STAY}recency score": 3.0,
    f"{STAY}asked this affirm": 2.0,
    f"{STAY}asked this negate": -7.0,
    f"{STAY}intent denied": -7.0,
    f"{STAY}echo refused": -1.0,
}

# The transitions' belief, passed through.
FIELD: Weights = {"carried log": 1.0, "same": -1.5, "valid table False": -0.5, **RELATIONS}
