"""How often SDM gives an act the labeled value, on the last 200 dialogs of MultiWOZ's pool.

python -m tests.benchmarks.act_values

It is given each answer's labeled acts, so this measures the values alone. An act with several values needs any one.
"""

import math
from collections import Counter

from tests.benchmarks.stock import multiwoz
from turnwise.engine.classifiers.answers import Answer
from turnwise.engine.sdm.act_values import fit_quotes
from turnwise.engine.text.entities import Entities
from turnwise.storage.records import Act, fold


def main():
    dialogs, ontology = multiwoz(20)
    entities = Entities(ontology)
    for labeled in (20, 200):
        quotes, quoted, others = fit_quotes(dialogs[:labeled], entities, math.inf), Counter(), Counter()
        for turn in (turn for dialog in dialogs[-200:] for turn in dialog.turns if turn.acts):
            answer = Answer.read(turn.system, entities)
            for act in quotes.with_values({Act(*each.key) for each in turn.acts}, answer):
                values = {fold(each.value) for each in turn.acts if each.key == act.key}
                tally = quoted if any(map(answer.find, values)) else others
                tally["right" if fold(act.value) in values else "wrong" if act.value else "left empty"] += 1
        for name, tally in (("quoted", quoted), ("other", others)):
            shares = ", ".join(f"{verdict} {count / tally.total():.3f}" for verdict, count in tally.most_common())
            print(f"{labeled} labeled, {tally.total()} {name} acts: {shares}", flush=True)


if __name__ == "__main__":
    main()
