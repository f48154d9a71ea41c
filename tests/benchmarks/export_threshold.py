"""How often an exported proposal's whole state is right, above thresholds on each of its two confidences.

turnwise export --proposals --output proposed.jsonl
python -m tests.benchmarks.export_threshold proposed.jsonl LABELED_FILE
"""

import argparse
import json
from pathlib import Path

from turnwise.storage.formats import read_dialogs
from turnwise.storage.layers import STATE
from turnwise.storage.records import changes_between


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("proposed", type=Path)
    parser.add_argument("labeled", type=Path, help="the same dialogs with all their labels")
    args = parser.parse_args()
    labeled = {dialog.id: dialog for dialog in read_dialogs(args.labeled)}
    judged = []
    with args.proposed.open(encoding="utf-8") as lines:
        for dialog in map(json.loads, lines):
            for turn, truth in zip(dialog["turns"], labeled[dialog["id"]].turns, strict=True):
                if (proposal := turn.get("proposal")) and "state" not in turn:
                    right = not changes_between(STATE.from_json(proposal["state"]), truth.state)
                    judged.append((proposal["confidence"], right))
    for kind in ("turn", "cumulative"):
        for least in (0.5, 0.8, 0.9):
            if kept := [right for confidence, right in judged if confidence[kind] >= least]:
                print(f"{kind} >= {least}: {len(kept):,} of {len(judged):,} turns, {sum(kept) / len(kept):.0%} right")


if __name__ == "__main__":
    main()
