"""How much of the agents' wording survives masking, beside delexicalising alone.

    python -m tests.benchmarks.shared_wording multiwoz/pool.json.zip --labeled 200 --tables multiwoz/db
    python -m tests.benchmarks.shared_wording demo

Shared wording is counted in all the dialogs, and the figures are for the first 200.
"""

import argparse
import re
from collections import Counter
from itertools import islice
from pathlib import Path

from turnwise.assets.demo.corpus import demo_dialogs
from turnwise.assets.demo.domain import SCHEMA, TABLES
from turnwise.engine.text.lexicon import Lexicon
from turnwise.engine.text.templates import PLACEHOLDER, Delexicaliser
from turnwise.engine.vls.common.masking import Masker
from turnwise.engine.vls.common.model import CorpusStats
from turnwise.storage.formats import read_dialogs
from turnwise.storage.formats.entity_tables import read_tables
from turnwise.storage.formats.registry import read_any_schema
from turnwise.storage.schema import Ontology


def read(args):
    """The labeled dialogs, the unlabeled ones and the ontology."""
    if args.file == "demo":
        dialogs, ontology = list(demo_dialogs()), Ontology(read_any_schema(SCHEMA, []), read_tables(TABLES, []))
        return [d for d in dialogs if d.split == "train"], [d for d in dialogs if not d.has_labels], ontology
    dialogs = list(islice(read_dialogs(Path(args.file)), args.dialogs))
    ontology = Ontology(tables=read_tables(args.tables, []) if args.tables else {})
    return dialogs[: args.labeled], [dialog.without_labels() for dialog in dialogs[args.labeled :]], ontology


def count_words(template):
    return len(re.findall(r"\w+", PLACEHOLDER.sub(" ", template)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("--dialogs", type=int, default=1_000)
    parser.add_argument("--labeled", type=int, default=0)
    parser.add_argument("--tables", type=Path)
    labeled, unlabeled, ontology = read(parser.parse_args())
    stats = CorpusStats.of(labeled, Lexicon.build(ontology, labeled))
    codec = stats.codec(None, ontology, positions=1_024)
    masker, delexicaliser = Masker(labeled + unlabeled, codec, stats.cues), Delexicaliser(codec.lexicon, stats.cues)
    words = kept = sayable = placeholders = lost = 0
    for dialog in (labeled + unlabeled)[:200]:
        for plain, masked in zip(delexicaliser.templates(dialog), masker.templates(dialog), strict=True):
            before, after = (Counter(PLACEHOLDER.findall(template)) for template in (plain, masked))
            words += count_words(plain)
            kept += count_words(masked)
            sayable += count_words(masker.sayable((), masked)[1])
            placeholders += before.total()
            lost += (before - after).total()
    print(f"{len(labeled) + len(unlabeled)} dialogs, {len(labeled)} labeled")
    print(f"Words left after masking: {kept / words:.1%}. In sentences that the bot may say: {sayable / words:.1%}.")
    print(f"Placeholders of values lost: {lost:,} of {placeholders:,}.")


if __name__ == "__main__":
    main()
