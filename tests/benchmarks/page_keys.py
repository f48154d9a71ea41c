"""Key presses an edit: correcting SDM's proposals for 50 MultiWOZ test dialogs, in Chromium, with no mouse.

OMP_NUM_THREADS=1 python -m tests.benchmarks.page_keys [--labeled N] [--blind]

The typist knows the corpus's labels, and otherwise only what the screen shows. It goes down the turns with `j`, and
presses the digit of a chip that is wrong or of an offer that is right. For anything else it opens the type-ahead and
types two letters of each name and then the value, until what it wants is among the first three options. It does not
search for shorter queries. Every press counts: moving, Shift, and the Enter that saves.

Edits are counted as `evaluate` counts them, so acts' values are left out. Each saved dialog must equal the corpus's.
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

from tests.benchmarks.page_setting import LABELED, add, chromium, corpus, fitted_project
from tests.browser.hosting import hosted
from turnwise.engine.evaluation.labels import dialog_edits
from turnwise.engine.runtime.model_runtime import ModelRuntime
from turnwise.storage.project import Project
from turnwise.storage.records import Proposal, changes_between, fold
from turnwise.storage.settings import TeamSettings

DIALOGS = 50
GLANCE = 3
SHIFTED = set('~!@#$%^&*()_+{}|:"<>?')

# A withdrawal is struck out, and reads as the empty value. Acts' values are not read.
READ_TURN = """index => [...document.querySelectorAll(".tw-turn")[index]
    .querySelectorAll(".tw-chip, .tw-offer")].map(chip => ({
    names: [...chip.querySelectorAll("bdi:not([dir]), b, s")]
        .map(name => name.localName === "s" ? "" : name.textContent),
    is_act: chip.matches(".tw-act, .tw-offer-act"), is_offer: chip.matches(".tw-offer"),
    is_current: chip.hasAttribute("aria-current"), digit: chip.querySelector("kbd")?.textContent}))"""
READ_OPTIONS = """() => [...document.querySelectorAll(".tw-picker li")].map(
    option => [...option.querySelectorAll("bdi")].map(name => name.textContent))"""
COUNT_REQUESTS = """window.pending = 0; const send = window.fetch;
    window.fetch = async (...request) => {
        if (!String(request[0]).includes("call/")) return send(...request);
        window.pending++;
        try { const reply = await send(...request); await reply.clone().text(); return reply; }
        finally { setTimeout(() => window.pending--, 20); }
    };"""


def folded(names):
    return tuple(map(fold, names))


class Typist:
    def __init__(self, page):
        self.page, self.presses, self.ways, self.turn = page, Counter(), Counter(), 0

    def press(self, key, purpose):
        self.presses[purpose] += 1 + (key in SHIFTED or "+" in key[:-1] or (len(key) == 1 and key.isupper()))
        self.page.keyboard.press(key) if key.isascii() else self.page.keyboard.type(key)

    def wait(self):
        self.page.wait_for_function("!window.pending && document.querySelector('[aria-busy=false][data-stage=ready]')")

    def correct(self, dialog):
        self.turn, before = 0, {}
        for index, turn in enumerate(dialog.turns):
            wanted = {(False, folded((*slot, value))) for slot, value in changes_between(before, turn.state).items()}
            wanted |= {(True, folded(filter(None, act.key))) for act in turn.acts or ()}
            for _ in range(100):
                if not self.make_an_edit(index, wanted):
                    break
            else:
                raise AssertionError(f"turn {index + 1} of {dialog.id} could not be corrected")
            self.wait()
            before = turn.state
        self.press("Enter", "saving")

    def read(self, index):
        return {(chip["is_act"], folded(chip["names"])): chip for chip in self.page.evaluate(READ_TURN, index)}

    def make_an_edit(self, index, wanted):
        if wanted == {key for key, chip in self.read(index).items() if not chip["is_offer"]}:
            return False
        for _ in range(index - self.turn):
            self.press("j", "moving")
        self.turn, chips = index, self.read(index)
        shown = [key for key, chip in chips.items() if not chip["is_offer"]]
        # Setting a slot replaces its wrong value, so adding comes first.
        key = min(wanted - set(shown), default=None) or min(set(shown) - wanted)
        if digit := chips.get(key, {}).get("digit"):
            self.ways["by a digit"] += 1
            self.press(digit, "digits")
        elif key in shown:
            self.ways["by the cursor"] += 1
            steps = shown.index(key) - next(at for at, other in enumerate(shown) if chips[other]["is_current"])
            for _ in range(abs(steps)):
                self.press("l" if steps > 0 else "h", "moving")
            self.press("x", "deleting")
        else:
            self.ways["by the type-ahead"] += 1
            self.look_up(*key)
        return True

    def look_up(self, is_act, names):
        if is_act:
            key, short, whole = "a", " ".join(name[:2] for name in names), " ".join(names)
        elif names[2]:
            key, short, whole = "v", f"{names[0][:2]} {names[1][:2]} {names[2]}", "{} {} = {}".format(*names)
        else:
            key, names = "w", names[:2]
            short, whole = " ".join(name[:2] for name in names), " ".join(names)
        self.press(key, "type-ahead")

        def take(among):
            options = [folded(option[:2] if key == "w" else option) for option in self.page.evaluate(READ_OPTIONS)]
            if names not in options[:among]:
                return False
            for pressed in ["ArrowDown"] * options.index(names) + ["Enter"]:
                self.press(pressed, "type-ahead")
            return True

        for query in (short, whole):
            for letter in query:
                if take(GLANCE):
                    return
                self.press(letter, "type-ahead")
            if take(None):
                return
            self.press("Control+a", "type-ahead")
        raise AssertionError(f"the type-ahead does not offer {names}")


def essence(dialog):
    return [
        ({slot: fold(value) for slot, value in turn.state.items()}, {act.key for act in turn.acts or ()})
        for turn in dialog.turns
    ]


def replay(folder, dialogs, *, blind):
    add(folder, [dialog.without_labels() for dialog in dialogs], split="test")
    waiting = {dialog.id: dialog for dialog in dialogs}
    with Project.open(folder) as project, hosted(project) as url, chromium() as context:
        project.store.overlap.choose(TeamSettings(blind="test" if blind else "off"))
        context.add_init_script(COUNT_REQUESTS)
        typist = Typist(context.new_page())
        typist.page.goto(url)
        while waiting:
            typist.page.wait_for_selector(".tw-turn")
            typist.wait()
            typist.correct(waiting.pop(typist.page.locator("[data-part=id]").text_content()))
        typist.wait()
        wrong = [
            dialog.id for dialog in dialogs if essence(project.store.dialogs.get(dialog.id).dialog) != essence(dialog)
        ]
        if wrong:
            raise SystemExit(f"Saved with other labels than the corpus's: {', '.join(wrong)}")
        runtime = ModelRuntime(project, train=False)
        unused = [Proposal({}, (), "", 0.0)]
        counts = [dialog_edits(one, unused * len(one.turns) if blind else runtime.propose(one)) for one in dialogs]
    edits = sum(count.blank_state + count.blank_acts if blind else count.total for count in counts)
    presses = typist.presses.total()
    print(f"{len(dialogs)} dialogs, {sum(len(dialog.turns) for dialog in dialogs)} turns, all saved as in the corpus")
    print(f"{edits} edits by evaluate's count; made: {dict(typist.ways)}")
    print(f"{presses} key presses: {dict(typist.presses)}")
    print(f"{presses / edits:.2f} an edit, {presses / len(dialogs):.1f} a dialog")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--labeled", type=int, default=LABELED, help="how many dialogs SDM learns from")
    parser.add_argument("--blind", action="store_true", help="label with no proposals")
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = fitted_project(Path(scratch) / "project", corpus("pool")[: flags.labeled])
        replay(folder, corpus("test")[:DIALOGS], blind=flags.blind)


if __name__ == "__main__":
    main()
