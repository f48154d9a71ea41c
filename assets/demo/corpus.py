"""The demo's dialogs: the same ones every time, a third of them with their labels."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date, timedelta
from random import Random

from turnwise.assets.demo import customers, support
from turnwise.assets.demo.booking import settle
from turnwise.assets.demo.domain import Domain, Request, load_domains
from turnwise.assets.demo.script import Script
from turnwise.assets.demo.search import find_entity
from turnwise.storage.records import Dialog, Provenance, Split

SIZE = 600
FIRST_DAY, DAYS = date(2026, 6, 1), 183
STAMP = Provenance(author="demo (synthetic, model-labelled)", time="2026-12-25T00:00:00+00:00")
# Dealt in turn to the labeled dialogs. A hash of the id would leave too few in dev for steady metrics.
SPLITS: tuple[Split, ...] = ("train", "train", "dev", "train", "train", "train", "dev", "train", "train", "test")


def demo_dialogs() -> Iterator[Dialog]:
    domains = load_domains()
    for number in range(SIZE):
        dialog = write_dialog(number, domains)
        if not _keeps_labels(number):
            yield dialog.without_labels()
        else:
            yield replace(
                dialog,
                turns=tuple(replace(turn, stamp=STAMP) for turn in dialog.turns),
                split=SPLITS[number // 3 % len(SPLITS)],
                meta={**(dialog.meta or {}), "labels": "model-labelled"},
                stamp=STAMP,
            )


def write_dialog(number: int, domains: Sequence[Domain]) -> Dialog:
    """One dialog with all its labels. Its number sets its date, and the season sets how common each reason is."""
    rng, season = Random(number), number / SIZE
    today = FIRST_DAY + timedelta(int(season * DAYS))
    trips = [domain for domain in domains if domain.entities]
    [desk] = [domain for domain in domains if domain.requests]
    wishes: list[Domain | Request] = [*trips]
    wishes += [request for request in desk.requests if not (request.is_unknown and _keeps_labels(number))]
    [wish] = rng.choices(wishes, [(1 - season) * each.weights[0] + season * each.weights[1] for each in wishes])

    script = Script(rng, wish if isinstance(wish, Domain) else desk)
    if script.chance(0.5):
        script.user_says("hello")
    if isinstance(wish, Request):
        labels = {"reason": wish.name, "outcome": support.handle(script, wish, customers.details(rng, today))}
    else:
        labels = {"reason": f"find_{wish.name}", "outcome": _plan_trip(script, trips)}
    script.end_turn()
    meta = {"synthetic": True, "date": today.isoformat()}
    return Dialog(f"demo-{number + 1:03}", tuple(script.turns), meta=meta, labels=labels)


def _keeps_labels(number: int) -> bool:
    return number % 3 == 0


def _plan_trip(script: Script, trips: Sequence[Domain]) -> str:
    """Play the script's own task and perhaps others, and return the outcome."""
    others = [domain for domain in trips if domain is not script.domain]
    script.user_says("preamble")
    entity = find_entity(script)
    if script.chance(0.08):
        return support.give_up(script)
    settle(script, entity)
    for domain in script.rng.sample(others, script.rng.choices((0, 1, 2), weights=(50, 44, 6))[0]):
        _offer_more(script)
        script.user_says("next")
        script.move_to(domain)
        settle(script, find_entity(script))
    _offer_more(script)
    script.user_says("bye")
    script.system_closes("bye")
    return "solved"


def _offer_more(script: Script) -> None:
    if script.chance(0.55):
        script.system_closes("more")
