"""Killing real work, at a random moment or after a chosen call, and checking what it leaves."""

import multiprocessing
import os
import pkgutil
import random
import re
import signal
import sys
import time
from contextlib import suppress
from dataclasses import replace
from itertools import count
from urllib.request import ProxyHandler, build_opener

from tests.projects import eventually, make_project, toy_dialogs, write_dialogs
from tests.storage.samples import sql
from tests.tiny import COLOUR, tiny_backbone
from turnwise.engine.serving.checkpoints import Checkpoints
from turnwise.storage.project import Project
from turnwise.studio import api, cli

IMPORTED = 600
PATIENCE_SECONDS = 180
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["tests.crashes"])


def saving(folder, round, tell):
    with Project.open(folder) as project:
        store, dialogs = project.store, toy_dialogs(12, seed=1)
        tell("working")
        for number in count():
            dialog, value = dialogs[number % len(dialogs)], f"shade {round}.{number}"
            turns = [replace(turn, state={**turn.state, COLOUR: value}) for turn in dialog.turns]
            base = store.dialogs.get(dialog.id).revision
            tell((dialog.id, store.revisions.save(dialog.id, turns, author="tester", base_revision=base), value))


def importing(folder, round, tell):
    for number in count():
        dialogs = toy_dialogs(IMPORTED // 2, IMPORTED // 2, split="test", seed=1000 * (round + 1) + number)
        file = write_dialogs(folder.parent / "more.jsonl", dialogs)
        tell("working")
        api.import_files(folder, file)
        tell("imported")


def training(folder, round, tell):
    tell("working")
    while True:
        api.train(folder, steps=6, seed=round)


def refitting(folder, round, tell):
    api.train(folder, model="sdm")


def promoting(folder, round, tell):
    """Only writing checkpoints and switching to them counts as work, and a kill comes within one of the two."""
    for name in ("write", "update"):
        setattr(Checkpoints, name, _announced(getattr(Checkpoints, name), tell))
    while True:
        api.train(folder, model="vls", steps=2, seed=round)


def _announced(method, tell):
    def announce(*arguments, **options):
        tell("working")
        return method(*arguments, **options)

    return announce


# With how many times it may say "working" before the kill, and the most seconds from the last of those to the kill.
WORK = {saving: (1, 0.3), importing: (2, 0.25), training: (1, 4.0), promoting: (4, 0.012)}


def _victim(work, folder, round, pipe, fatal_call=None):
    if fatal_call:
        _die_after(*fatal_call)
    work(folder, round, pipe.send)


def _die_after(target, calls):
    """Have this process kill itself as soon as the function at a dotted path has returned this many times."""
    path, _, name = target.rpartition(".")
    owner, returns = pkgutil.resolve_name(path), count(1)
    function = getattr(owner, name)

    def fatal(*arguments, **options):
        result = function(*arguments, **options)
        if next(returns) == calls:
            os.kill(os.getpid(), signal.SIGKILL)
        return result

    setattr(owner, name, fatal)


def _studio(folder, log):
    with log.open("w") as file:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(file.fileno(), stream.fileno())
    os.environ["TURNWISE_PASSWORD"] = ""
    sys.exit(cli.main(["serve", "--project", str(folder), "--port", "0", "--no-train"]))


class Crashes:
    """One project, which every kill falls on in turn."""

    def __init__(self, folder, seed):
        dialogs = toy_dialogs(12) + toy_dialogs(0, 12, seed=1) + toy_dialogs(3, split="dev", seed=2)
        with make_project(folder, dialogs, vls={"backbone": tiny_backbone(folder / "backbone")}) as project:
            self.folder = project.path
        self.random, self.rounds = random.Random(seed), count()
        self.confirmed, self.imports = [], 0

    def kill_after(self, work, target, calls):
        """Run the work until the function at the dotted path `target` has returned `calls` times."""
        self._await_death(work, *self._start(work, (target, calls)))

    def kill(self, work):
        """Run the work until a random moment."""
        victim, heard = self._start(work)
        starts, seconds = WORK[work]
        starts = self.random.randint(1, starts)
        try:
            while starts:
                assert heard.poll(PATIENCE_SECONDS), f"{work.__name__} never began"
                starts -= self._hear(heard) == "working"
            time.sleep(self.random.uniform(0, seconds))
        finally:
            victim.kill()
        self._await_death(work, victim, heard)

    def _start(self, work, fatal_call=None):
        heard, tell = PROCESSES.Pipe(duplex=False)
        victim = PROCESSES.Process(target=_victim, args=(work, self.folder, next(self.rounds), tell, fatal_call))
        victim.start()
        tell.close()
        return victim, heard

    def _await_death(self, work, victim, heard):
        """Read all that the victim confirmed before it died."""
        try:
            with heard, suppress(EOFError):
                while True:
                    self._hear(heard)
            victim.join()
        finally:
            victim.kill()
        assert victim.exitcode == -9, f"{work.__name__} failed before it was killed"

    def _hear(self, pipe):
        message = pipe.recv()
        self.imports += message == "imported"
        if isinstance(message, tuple):
            self.confirmed.append(message)
        return message

    def start_the_studio(self):
        log = self.folder.parent / "studio.log"
        log.write_text("")
        studio = PROCESSES.Process(target=_studio, args=(self.folder, log))
        studio.start()
        try:
            eventually(lambda: "running at" in log.read_text() or not studio.is_alive())
            address = re.search(r"running at (http://127\.0\.0\.1:\d+/)", log.read_text())
            assert address, log.read_text()
            with build_opener(ProxyHandler({})).open(address[1]) as page:
                assert b"Turnwise" in page.read()
        finally:
            studio.terminate()
            studio.join()
        assert studio.exitcode == 0, log.read_text()

    def check(self):
        assert sql(self.folder, "PRAGMA integrity_check") == [("ok",)]
        assert sql(self.folder, "PRAGMA foreign_key_check") == []
        with Project.open(self.folder) as project:
            store, checkpoints = project.store, Checkpoints(project.checkpoints)
            saved = {(each.dialog_id, each.number, each.turns[-1].state[COLOUR]) for each in store.revisions.saves()}
            assert saved.issuperset(self.confirmed)
            # An import is whole or absent. One may have ended just before it could say so.
            imports, stray = divmod(store.dialogs.totals().by_split["test"], IMPORTED)
            assert not stray and imports - self.imports in (0, 1)
            self.imports = imports
            assert sql(self.folder, "SELECT count(*) FROM dialog") == [(store.dialogs.totals().dialogs,)]
            assert all(map(checkpoints.is_sound, checkpoints.serving().names))
        status = api.status(self.folder)
        assert not status["problem"] and all(job["state"] != "running" for job in status["jobs"].values())
