"""The demo's dialogs: the same ones every time, a third of them with their labels."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from random import Random

from turnwise.assets.demo.booking import settle
from turnwise.assets.demo.domain import Domain, load_domains
from turnwise.assets.demo.script import Script
from turnwise.assets.demo.search import find_entity
from turnwise.storage.records import Dialog, Provenance, Split, Turn

SIZE = 360
STAMP = Provenance(author="demo (synthetic, model-labelled)", time="2026-12-25T00:00:00+00:00")
# Dealt in turn to the labeled dialogs. A hash of the id would leave too few in dev for steady metrics.
SPLITS: tuple[Split, ...] = ("train", "train", "dev", "train", "train", "train", "dev", "train", "train", "test")


def demo_dialogs() -> Iterator[Dialog]:
    domains = load_domains()
    for number in range(SIZE):
        dialog = Dialog(f"demo-{number + 1:03}", write_turns(Random(number), domains), meta={"synthetic": True})
        if number % 3:
            yield dialog.without_labels()
        else:
            yield replace(
                dialog,
                turns=tuple(replace(turn, stamp=STAMP) for turn in dialog.turns),
                split=SPLITS[number // 3 % len(SPLITS)],
                meta={"synthetic": True, "labels": "model-labelled"},
            )


def write_turns(rng: Random, domains: Sequence[Domain]) -> tuple[Turn, ...]:
    first, *later = rng.sample(domains, rng.choices((1, 2, 3), weights=(45, 47, 8))[0])
    script = Script(rng, first)
    script.user_says("hello")
    _play_task(script)
    for domain in later:
        script.user_says("next")
        script.move_to(domain)
        _play_task(script)
    script.user_says("bye")
    script.system_closes("bye")
    script.end_turn()
    return tuple(script.turns)


def _play_task(script: Script) -> None:
    settle(script, find_entity(script))
    if script.chance(0.55):
        script.system_closes("more")
