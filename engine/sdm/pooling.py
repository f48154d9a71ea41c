"""One set of nodes for a turn, however many windows its messages have.

Each hypothesis takes its features from the window that speaks most for it. So a value counts the same at the end of a
long e-mail as in a chat message, and the rest of the text neither drowns it nor adds up against it.
"""

from collections.abc import Collection, Sequence

from turnwise.engine.sdm.acts import act_nodes
from turnwise.engine.sdm.crf import Feature, Node
from turnwise.engine.sdm.features import node_features
from turnwise.engine.sdm.hypotheses import Evidence, Hypothesis, hypotheses, identity
from turnwise.engine.sdm.interactions import Scorer
from turnwise.storage.records import ActKey, Slot

MAX_POOLED = 64  # of one slot's new values, the likeliest


def active_slots(windows: Sequence[Evidence]) -> list[Slot]:
    active = {slot for window in windows for slot in window.active}
    return [slot for slot in windows[0].scene.lexicon.slots if slot in active]


def slot_node(slot: Slot, windows: Sequence[Evidence], tracker: Scorer) -> tuple[list[Hypothesis], Node]:
    """The hypotheses and their features. The first is the value held so far, and the last is None."""
    own = [window for window in windows if slot in window.active]
    best: dict[str | None, tuple[float, Hypothesis, Sequence[Feature]]] = {}
    for window in own:
        node = hypotheses(slot, window)
        rows = node_features(slot, node, window)
        if len(own) == 1:
            return node, rows
        for each in zip(tracker.scores(rows).tolist(), node, rows, strict=True):
            key = each[1].value and identity(each[1].value)
            if key not in best or each[0] >= best[key][0]:
                best[key] = each
    none = best.pop(None)
    held, *changes = best.values()
    kept = [held, *sorted(changes, key=lambda each: -each[0])[:MAX_POOLED], none]
    return [hypothesis for _, hypothesis, _ in kept], [row for _, _, row in kept]


def tag_nodes(windows: Sequence[Evidence], known: Collection[ActKey], tagger: Scorer) -> dict[ActKey, Node]:
    if len(windows) == 1:
        return act_nodes(windows[0], known)
    best: dict[ActKey, tuple[float, Node]] = {}
    for window in windows:
        nodes = act_nodes(window, known)
        for (act, node), score in zip(nodes.items(), tagger.scores([yes for _, yes in nodes.values()]), strict=True):
            if act not in best or score > best[act][0]:
                best[act] = score, node
    return {act: node for act, (_, node) in best.items()}
