"""Key presses a dialog in a project that labels only `reason`: 100 of STAR's test dialogs, in Chromium, with no mouse.

OMP_NUM_THREADS=1 python -m tests.benchmarks.reason_keys [--labeled N]

The schema lists the reasons, and SDM is fitted once. The typist knows the corpus's reason. It presses that value's
digit if it is offered, and otherwise `d` and its letters until it is the first option. The Enter that saves counts.
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

from tests.benchmarks.page_keys import COUNT_REQUESTS, READ_OPTIONS, Typist
from tests.benchmarks.page_setting import add, chromium
from tests.browser.hosting import hosted
from tests.conftest import CORPORA
from turnwise.engine.budget import Budget
from turnwise.engine.jobs.train_sdm import refit_sdm
from turnwise.engine.runtime.sdm_worker import REFIT_SECONDS
from turnwise.storage.formats import read_dialogs
from turnwise.storage.names import Name
from turnwise.storage.project import Project
from turnwise.storage.settings import TeamSettings

DIALOGS = 100
READ_VALUES = """() => [...document.querySelectorAll(".tw-whole :is(.tw-label, .tw-offer)")].map(
    chip => [chip.querySelector("b").textContent,
        chip.matches(".tw-offer") && chip.querySelector("kbd").textContent])"""


def label(typist, reason):
    digits = dict(typist.page.evaluate(READ_VALUES))
    if reason not in digits:
        typist.press("d", "type-ahead")
        letters = iter(reason)
        while typist.page.evaluate(READ_OPTIONS)[0] != ["reason", reason]:
            typist.press(next(letters), "type-ahead")
        typist.press("Enter", "type-ahead")
    elif digits[reason]:
        typist.press(digits[reason], "digits")
    typist.press("Enter", "saving")


def replay(project, reasons):
    waiting, keys = dict(reasons), Counter()
    with hosted(project) as url, chromium() as context:
        context.add_init_script(COUNT_REQUESTS)
        typist = Typist(context.new_page())
        typist.page.goto(url)
        while waiting:
            typist.page.wait_for_selector(".tw-turn")
            typist.wait()
            before = typist.presses.total()
            label(typist, waiting.pop(typist.page.locator("[data-part=id]").text_content()))
            keys[typist.presses.total() - before] += 1
        typist.page.get_by_text("All done").wait_for()
    if any(project.store.dialogs.get(name).dialog.labels != {"reason": reason} for name, reason in reasons.items()):
        raise SystemExit("Some dialog was saved with another reason than the corpus's.")
    print(f"{typist.presses.total() / len(reasons):.2f} keys a dialog. Dialogs by keys: {dict(sorted(keys.items()))}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--labeled", type=int, default=50, help="how many dialogs SDM learns from")
    labeled = parser.parse_args().labeled
    pool, test = (list(read_dialogs(CORPORA / "star" / f"{name}.jsonl.zip")) for name in ("pool", "test"))
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) / "project"
        add(folder, pool[:labeled])
        add(folder, [dialog.without_labels() for dialog in test[:DIALOGS]], split="test")
        with Project.open(folder) as project:
            project.store.overlap.choose(TeamSettings(blind="off"))
            for reason in sorted({dialog.labels["reason"] for dialog in pool}):
                if reason not in project.store.ontology().schema.labels["reason"]:
                    project.store.schema.add_name(Name(label="reason", value=reason), author="benchmark")
            refit_sdm(project, Budget.of(REFIT_SECONDS))
            replay(project, {dialog.id: dialog.labels["reason"] for dialog in test[:DIALOGS]})


if __name__ == "__main__":
    main()
