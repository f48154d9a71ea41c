"""Twenty annotators empty one queue at once, while both learners train: is a label lost, or a dialog given out twice?

python -m tests.benchmarks.twenty_annotators [--dialogs N] [--reading S] [--twice SHARE] [--backbone DIR]

It is a real `turnwise serve` on MultiWOZ dialogs, with an account for each. Two of them press Enter in Chromium. The
others make the editor's calls over HTTP: each pauses as if to read, adds a value that names them and the dialog,
asks for proposals again, and saves. One save in ten is sent twice, as after a lost answer. Once the studio has
stopped, the database is compared with what each was told had been saved. The exit code is 1 if anything is amiss.
The default pause is far shorter than a person's, so that the server never rests and calls collide.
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
from tests.studio.page.calling import PASSWORD, call, client_for, component_with, log_in
from turnwise.engine.jobs.locks import is_training
from turnwise.engine.jobs.status import engine_status
from turnwise.storage.project import Project
from turnwise.storage.records import Slot

NAMES = [f"annotator-{number}" for number in range(1, 21)]
IN_CHROMIUM = 2
PATIENCE_SECONDS = 600
MARKED = Slot("hotel", "name")


@dataclass
class Record:
    """What the annotators were told."""

    project: Project
    handed: list = field(default_factory=list)  # (dialog, name, whether as a second labeler)
    saved: list = field(default_factory=list)  # (dialog, name, the states sent, or None from Chromium)
    seconds: list = field(default_factory=list)
    while_training: list = field(default_factory=list)
    errors: list = field(default_factory=list)

    def confirm(self, dialog_id, name, states):
        self.saved.append((dialog_id, name, states))
        self.while_training.append(is_training(self.project.checkpoints, "vls"))


def corrected(sheet, mark):
    """The proposed states, with the mark on every turn."""
    state, states = {}, []
    for proposal in sheet["proposals"] or [{"changes": []}] * len(sheet["turns"]):
        state = state | {Slot(chip["domain"], chip["slot"]): chip["value"] for chip in proposal["changes"]}
        states.append({slot: value for slot, value in state.items() if value} | {MARKED: mark})
    return states


def label_over_http(url, name, record, start, reading):
    rng = random.Random(name)
    with client_for(url) as client:
        editor = component_with(log_in(client, name), "greet")
        scope = call(client, editor, "greet").json()["scope"]

        def ask(function, **data):
            reply = call(client, editor, function, scope=scope, **data).raise_for_status().json()
            if not reply["ok"]:
                raise RuntimeError(f"{name}, {function}: {reply['message']}")
            return reply

        ask("vocabulary")
        start.wait(PATIENCE_SECONDS)
        sheet = ask("open_next")["sheet"]
        while sheet:
            record.handed.append((sheet["id"], name, sheet["second"]))
            if sheet["trouble"]:
                record.errors.append(sheet["trouble"])
            ask("look_ahead", working_on=sheet["id"])
            time.sleep(rng.uniform(0, 2 * reading))
            states = corrected(sheet, f"{name} {sheet['id']}")
            chips = [[{"domain": d, "slot": s, "value": v} for (d, s), v in state.items()] for state in states]
            work = {"id": sheet["id"], "labels": [{"state": state, "acts": []} for state in chips]}
            ask("propose", id=sheet["id"], labels=work["labels"][:1] + [{"state": None, "acts": None}] * len(chips[1:]))
            work |= {key: sheet[key] for key in ("revision", "blind", "second")}
            work |= {"save_id": f"{name} {sheet['id']}", "seconds": 1, "proposals": [None] * len(states), "advance": {}}
            if rng.random() < 0.1:
                ask("save", **work)
            started = time.perf_counter()
            following = ask("save", **work)["next"]["sheet"]
            record.seconds.append(time.perf_counter() - started)
            record.confirm(sheet["id"], name, states)
            sheet = following


def label_in_chromium(url, name, record, start, reading):
    def overhear(response):
        if response.status >= 400:
            record.errors.append(f"{name}: {response.status} for {response.url}")
        elif "component_server" in response.url:
            reply = response.json()
            if not reply["ok"]:
                record.errors.append(f"{name}: {reply['message']}")
            elif sheet := reply.get("next", reply).get("sheet"):
                record.handed.append((sheet["id"], name, sheet["second"]))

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
        while not editor.empty.is_visible():
            page.wait_for_timeout(1000 * reading)
            record.confirm(editor.save(), name, None)
        page.remove_listener("response", overhear)


def work_together(server, project, reading):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not is_training(project.checkpoints, "vls") or not engine_status(project).slow.fraction:
        if time.monotonic() > deadline or engine_status(project).slow.state == "failed":
            raise SystemExit(f"VLS-GPT did not get going: {engine_status(project).slow.message}")
        time.sleep(1)
    record, start = Record(project), threading.Barrier(len(NAMES))
    expect.set_options(timeout=120_000)

    def label(number, name):
        try:
            (label_in_chromium if number < IN_CHROMIUM else label_over_http)(server.url, name, record, start, reading)
        except Exception as error:
            record.errors.append(f"{name}: {error!r}")
            start.abort()

    with ThreadPoolExecutor(len(NAMES)) as pool:
        list(pool.map(label, range(len(NAMES)), NAMES))
    return record


def faults(record, store, log):
    """Each kind of fault, with its cases."""
    lost, people = [], defaultdict(set)
    for dialog_id, name, states in record.saved:
        own = [revision for revision in store.history(dialog_id) if revision.author == name]
        if len(own) != 1 or (states and [labels.state for labels in own[0].labels] != states):
            lost.append((dialog_id, name))
    for dialog_id, name, second in record.handed:
        people[dialog_id, second and store.team().twice > 0].add(name)
    failed = [run.message for kind in ("sdm", "vls") for run in store.runs(kind=kind) if run.state == "failed"]
    return {
        "saves lost, altered or stored twice": lost,
        "dialogs handed to two people in the same role": [key for key, names in people.items() if len(names) > 1],
        "errors": record.errors + failed + [line for line in log.splitlines() if "Traceback" in line],
        "dialogs left unlabeled": [dialog.id for dialog in store.dialogs() if not dialog.labeled],
        "saves made while VLS-GPT was not training": [was for was in record.while_training if not was],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dialogs", type=int, default=400)
    parser.add_argument("--reading", type=float, default=1.0, help="the mean seconds spent on a dialog")
    parser.add_argument("--twice", type=float, default=0.0, help="the share that two people label")
    parser.add_argument("--backbone", help="a folder or a name, in place of the default")
    flags, pool = parser.parse_args(), corpus("pool")
    with tempfile.TemporaryDirectory() as scratch:
        folder = fitted_project(Path(scratch) / "project", pool[:LABELED])
        add(folder, [dialog.without_labels() for dialog in pool[LABELED:][: flags.dialogs]])
        settings = {"retrain": {"vls_minutes": 30.0}, "team": {"twice": flags.twice}}
        settings["vls"] = {"backbone": flags.backbone} if flags.backbone else {}
        (folder / "turnwise.toml").write_text(tomli_w.dumps(settings))
        with Project.open(folder) as project:
            for name in ("admin", *NAMES):
                project.store.add_account(name, PASSWORD)
            with Server(folder) as server:
                record = work_together(server, project, flags.reading)
            found = faults(record, project.store, server.log.read_text())
            refits = sum(run.state == "done" for run in project.store.runs(kind="sdm")) - 1

    seconds = len({dialog_id for dialog_id, _, second in record.handed if second})
    in_chromium = sum(states is None for _, _, states in record.saved)
    print(f"{len(record.saved)} saves by {len({name for _, name, _ in record.saved})} annotators")
    print(f"  {in_chromium} in Chromium, {seconds} second labelings, {refits} refits of SDM")
    if len(record.seconds) > 1:
        median, slowest = statistics.median(record.seconds), max(record.seconds)
        print(f"  save and next over HTTP: median {median:.2f} s, slowest {slowest:.2f} s")
    for kind, cases in found.items():
        print(f"{kind}: {len(cases)}", *cases[:5], sep="\n  ")
    raise SystemExit(int(any(found.values())))


if __name__ == "__main__":
    main()
