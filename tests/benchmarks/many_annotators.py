"""A team labels from one queue while both learners train: does a save wait, and is a label lost or given out twice?

python -m tests.benchmarks.many_annotators [--annotators N] [--reading S] [--seconds S] [--chromium N]
                                             [--twice SHARE] [--backbone DIR] [--no-train]

It is a real `turnwise serve` on MultiWOZ dialogs, with an account for each annotator. They make the editor's calls over
HTTP: each asks for the proposals that did not come with the dialog, looks ahead every five seconds, adds a value that
names them and the dialog, asks for proposals again, keeps a draft, and saves. One save in ten is sent twice, as after a
lost answer. With --chromium, some press Enter in a browser instead.

The idle median is that of one annotator alone, before the others start, under --no-train. Once the studio has stopped,
the database is compared with what each was told had been saved. The exit code is 1 if anything is amiss, or if the
team's median save-and-next takes more than five times the idle one.
"""

import argparse
import random
import statistics
import tempfile
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import tomli_w
from playwright.sync_api import expect

from tests.benchmarks.page_setting import LABELED, add, chromium, corpus, fitted_project
from tests.browser.studio import Editor, Server
from tests.studio.web.calling import PASSWORD, call, client_for, log_in
from turnwise.engine.runtime.status import engine_status
from turnwise.engine.serving.locks import is_training
from turnwise.storage.project import Project
from turnwise.storage.records import Slot

IDLE_SAVES = 25
IDLE_READING = 0.3
LOOK_AGAIN_SECONDS = 5.0
TARGET = 5.0
PATIENCE_SECONDS = 600
MARKED = Slot("hotel", "name")


@dataclass
class Record:
    """What the annotators were told."""

    project: Project
    handed: list = field(default_factory=list)  # (dialog, name, whether as a second labeler)
    saved: list = field(default_factory=list)  # (dialog, name, the states sent, or None from Chromium)
    seconds: list = field(default_factory=list)  # of each save-and-next
    waits: list = field(default_factory=list)  # from a dialog's text to its proposals
    while_training: list = field(default_factory=list)
    errors: list = field(default_factory=list)

    def confirm(self, dialog_id, name, states):
        self.saved.append((dialog_id, name, states))
        self.while_training.append(is_training(self.project.checkpoints, "vls"))


def corrected(task, proposals, mark):
    """The proposed states, with the mark on every turn."""
    state, states = {}, []
    for proposal in proposals or [{"changes": []}] * len(task["turns"]):
        state = state | {Slot(chip["domain"], chip["slot"]): chip["value"] for chip in proposal["changes"]}
        states.append({slot: value for slot, value in state.items() if value} | {MARKED: mark})
    return states


def label_over_http(url, name, record, start, reading, goes_on):
    rng = random.Random(name)
    with client_for(url) as client:
        scope = call(log_in(client, name), "editor/greet").json()["scope"]

        def ask(function, **data):
            reply = call(client, f"editor/{function}", scope=scope, **data).raise_for_status().json()
            if not reply["ok"]:
                raise RuntimeError(f"{name}, {function}: {reply['message']}")
            return reply

        def read(task, seconds):
            while True:
                ask("look_ahead", id=task["id"])
                time.sleep(min(seconds, LOOK_AGAIN_SECONDS))
                if (seconds := seconds - LOOK_AGAIN_SECONDS) <= 0:
                    return

        def propose(about, labels, first=0):
            reply = ask("propose", **about, labels=labels, first=first)
            record.errors.extend(filter(None, [reply.get("problem")]))
            return reply["proposals"]

        ask("vocabulary")
        start.wait(PATIENCE_SECONDS)
        time.sleep(rng.uniform(0, reading))
        task = ask("open_next")["task"]
        while task and goes_on():
            record.handed.append((task["id"], name, task["second"]))
            about = {key: task[key] for key in ("id", "digest", "renames")}
            unlabeled, proposals = (
                [{"state": None, "acts": None}] * len(task["turns"]),
                task["proposals"][: len(task["turns"])],
            )
            if task["wants_proposals"]:
                started = time.perf_counter()
                proposals = proposals if len(proposals) == len(unlabeled) else propose(about, unlabeled)
                record.waits.append(time.perf_counter() - started)
            seconds = rng.uniform(0.5 * reading, 1.5 * reading)
            read(task, seconds / 2)
            states = corrected(task, proposals, f"{name} {task['id']}")
            chips = [[{"domain": d, "slot": s, "value": v} for (d, s), v in state.items()] for state in states]
            labels = [{"state": state, "acts": []} for state in chips]
            started, turn = time.perf_counter(), rng.randrange(len(labels))
            if task["wants_proposals"] and unlabeled[turn + 1 :]:
                propose(about, labels[: turn + 1] + unlabeled[turn + 1 :], turn + 1)
            draft = {"id": task["id"], "name": f"draft:{name}:{task['id']}", "time": 0}
            ask("keep_drafts", changes=[{**draft, "body": {"turns": labels}}])
            read(task, max(0, seconds / 2 - (time.perf_counter() - started)))
            work = about | {key: task[key] for key in ("revision", "blind", "second")} | {"labels": labels}
            work |= {"save_id": f"{name} {task['id']}", "seconds": 1, "proposals": [None] * len(states), "advance": {}}
            if rng.random() < 0.1:
                ask("save", **work)
            started = time.perf_counter()
            following = ask("save", **work)["next"]["task"]
            record.seconds.append(time.perf_counter() - started)
            record.confirm(task["id"], name, states)
            ask("keep_drafts", changes=[{**draft, "body": None}])
            task = following


def label_in_chromium(url, name, record, start, reading, goes_on):
    def overhear(response):
        if response.status >= 400:
            record.errors.append(f"{name}: {response.status} for {response.url}")
        elif "/call/" in response.url:
            reply = response.json()
            if not reply["ok"]:
                record.errors.append(f"{name}: {reply['message']}")
            elif task := (reply.get("next") or reply).get("task"):
                record.handed.append((task["id"], name, task["second"]))

    with chromium() as context:
        page = context.new_page()
        page.on("pageerror", lambda error: record.errors.append(f"{name}: {error}"))
        page.on("response", overhear)
        page.goto(url)
        page.get_by_label("Username").fill(name)
        page.get_by_label("Password").fill(PASSWORD)
        page.get_by_role("button", name="Login").click()
        editor = Editor(page)
        expect(editor.turn(1)).to_be_visible()
        start.wait(PATIENCE_SECONDS)
        while goes_on() and not editor.empty.is_visible():
            page.wait_for_timeout(1000 * reading)
            record.confirm(editor.save(), name, None)
        page.remove_listener("response", overhear)


def work_alone(server, project):
    record = Record(project)
    label_over_http(
        server.url, "admin", record, threading.Barrier(1), IDLE_READING, lambda: len(record.saved) < IDLE_SAVES
    )
    return record


def wait_for_training(project):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not is_training(project.checkpoints, "vls") or not engine_status(project).jobs["vls"].fraction:
        if time.monotonic() > deadline or engine_status(project).jobs["vls"].state == "failed":
            raise SystemExit(f"VLS-GPT did not get going: {engine_status(project).jobs['vls'].message}")
        time.sleep(1)


def work_together(server, project, names, flags):
    record, ends = Record(project), []
    start = threading.Barrier(len(names), action=lambda: ends.append(time.monotonic() + flags.seconds))
    expect.set_options(timeout=120_000)

    def label(number, name):
        work = label_in_chromium if number < flags.chromium else label_over_http
        try:
            work(server.url, name, record, start, flags.reading, lambda: time.monotonic() < ends[0])
        except Exception as error:
            record.errors.append(f"{name}: {error!r}")
            start.abort()

    with ThreadPoolExecutor(len(names)) as pool:
        list(pool.map(label, range(len(names)), names))
    return record


def faults(record, store, log, *, training):
    """Each kind of fault, with its cases."""
    lost, people = [], defaultdict(set)
    for dialog_id, name, states in record.saved:
        own = [revision for revision in store.revisions.history(dialog_id) if revision.author == name]
        if len(own) != 1 or (states and [labels.state for labels in own[0].turns] != states):
            lost.append((dialog_id, name))
    for dialog_id, name, second in record.handed:
        people[dialog_id, second and store.overlap.settings().twice > 0].add(name)
    failed = [run.message for kind in ("sdm", "vls") for run in store.runs.find(kind=kind) if run.state == "failed"]
    return {
        "saves lost, altered or stored twice": lost,
        "dialogs handed to two people in the same role": [key for key, names in people.items() if len(names) > 1],
        "errors": record.errors + failed + [line for line in log.splitlines() if "Traceback" in line],
        "saves made while VLS-GPT was not training": [was for was in record.while_training if training and not was],
    }


def summary(seconds):
    median, ninth = statistics.median(seconds), statistics.quantiles(seconds, n=10)[-1]
    return f"median {1000 * median:.0f} ms, 90% within {1000 * ninth:.0f} ms, slowest {1000 * max(seconds):.0f} ms"


def parse_flags():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--annotators", type=int, default=50)
    parser.add_argument("--reading", type=float, default=10.0, help="the mean seconds spent on a dialog")
    parser.add_argument("--seconds", type=float, default=40.0, help="for how long the team opens new dialogs")
    parser.add_argument("--chromium", type=int, default=0, help="how many of them use a browser")
    parser.add_argument("--dialogs", type=int, default=600)
    parser.add_argument("--twice", type=float, default=0.0, help="the share that two people label")
    parser.add_argument("--backbone", help="a folder or a name, in place of the default")
    parser.add_argument("--no-train", action="store_true", help="train nothing while the team works")
    return parser.parse_args()


def main():
    flags, pool = parse_flags(), corpus("pool")
    names = [f"annotator-{number + 1}" for number in range(flags.annotators)]
    with tempfile.TemporaryDirectory() as scratch:
        folder = fitted_project(Path(scratch) / "project", pool[:LABELED])
        add(folder, [dialog.without_labels() for dialog in pool[LABELED:][: flags.dialogs]])
        settings = {"retrain": {"vls_minutes": 30.0}, "team": {"twice": flags.twice}}
        settings["vls"] = {"backbone": flags.backbone} if flags.backbone else {}
        (folder / "turnwise.toml").write_text(tomli_w.dumps(settings))
        with Project.open(folder) as project:
            for name in ("admin", *names):
                project.store.accounts.add(name, PASSWORD)
            with Server(folder, "--no-train") as server:
                idle = work_alone(server, project).seconds
            with Server(folder, *(["--no-train"] if flags.no_train else [])) as server:
                if not flags.no_train:
                    wait_for_training(project)
                record = work_together(server, project, names, flags)
            found = faults(record, project.store, server.log.read_text(), training=not flags.no_train)
            refits = sum(run.state == "done" for run in project.store.runs.find(kind="sdm")) - 1

    seconds = len({dialog_id for dialog_id, _, second in record.handed if second})
    in_chromium = sum(states is None for _, _, states in record.saved)
    print(f"{len(record.saved)} saves by {len({name for _, name, _ in record.saved})} annotators")
    print(f"  {in_chromium} in Chromium, {seconds} second labelings, {refits} refits of SDM")
    for kind, cases in found.items():
        print(f"{kind}: {len(cases)}", *cases[:5], sep="\n  ")
    ratio = statistics.median(record.seconds) / statistics.median(idle)
    print(f"save-and-next, idle: {summary(idle)}\nsave-and-next, the team: {summary(record.seconds)}")
    print(f"  {ratio:.1f}× the idle median (target: {TARGET:.0f})\nproposals after the text: {summary(record.waits)}")
    raise SystemExit(int(any(found.values()) or ratio > TARGET))


if __name__ == "__main__":
    main()
