"""How long the editor makes an annotator wait, in Chromium, beside an empty queued Gradio event.

OMP_NUM_THREADS=1 python -m tests.benchmarks.page_latency [--saves N] [--only idle|training|large] [--backbone FOLDER]

Each case is a real `turnwise serve` on MultiWOZ dialogs, with the queue in its default order. The annotator reads each
dialog for two seconds and presses Enter, once. Save-and-next runs from that key press until the browser has drawn a
frame with the next dialog and its proposals. The empty event, of a Gradio app with one button in a process of its own,
runs from the click until the page is told that it has ended, with no drawing. One of those comes before each save, so
both meet the same load. In the training case VLS-GPT trains throughout, and SDM refits after every third save.
An edit runs from its key press to the next frame, with the network off.
"""

import argparse
import multiprocessing
import shutil
import statistics
import tempfile
import time
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, cycle, islice
from pathlib import Path

import gradio as gr
import tomli_w
from playwright.sync_api import expect

from tests.benchmarks.page_setting import LABELED, add, chromium, corpus, fitted_project
from tests.browser.studio import Editor, Server
from turnwise.engine.runtime.status import engine_status
from turnwise.engine.serving.locks import is_training
from turnwise.storage.project import Project
from turnwise.storage.records import Dialog
from turnwise.studio.web.startup import free_port

SIZES = {"idle": 1_000, "training": 1_000, "large": 100_000}
READING_SECONDS = 2.0
WARM_UP = 2
LONG_TURNS = 200

TIME_A_KEY = """waits => { window.timed = new Promise((resolve) => addEventListener("keydown", ({ timeStamp }) => {
    const afterFrame = () => requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - timeStamp)));
    const editor = document.querySelector(".tw-editor");
    if (!waits) return afterFrame();
    const isDone = () => editor.ariaBusy === "false" && editor.dataset.stage !== "proposing";
    new MutationObserver(() => isDone() && afterFrame()).observe(editor, { attributes: true });
}, { once: true, capture: true })); }"""
TIME_A_CLICK = """() => new Promise((resolve) => {
    const started = performance.now();
    window.ended = () => resolve(performance.now() - started);
    document.querySelector("#empty").click();
})"""


def serve_empty_event(port, ready):
    with gr.Blocks(analytics_enabled=False) as app:
        event = gr.Button(elem_id="empty").click(lambda: None, queue=True, show_progress="hidden")
        event.then(None, js="() => window.ended()")
    app.launch(server_name="127.0.0.1", server_port=port, quiet=True, prevent_thread_lock=True, ssr_mode=False)
    ready.set()
    app.block_thread()


@contextmanager
def empty_event(context):
    """Gives a function that times one."""
    spawning, port = multiprocessing.get_context("spawn"), free_port("127.0.0.1", 0)
    ready = spawning.Event()
    process = spawning.Process(target=serve_empty_event, args=(port, ready), daemon=True)
    process.start()
    try:
        if not ready.wait(180):
            raise SystemExit("The empty Gradio app did not start.")
        page = context.new_page()
        # Gradio's default theme names a web font.
        page.route(lambda url: not url.startswith("http://127.0.0.1"), lambda route: route.abort())
        page.goto(f"http://127.0.0.1:{port}")
        page.wait_for_selector("#empty")
        # Requests that pass through Playwright's routing are slower.
        page.unroute_all()
        yield lambda: page.evaluate(TIME_A_CLICK)
    finally:
        process.kill()


def timed_key(page, key, *, waits=False):
    page.evaluate(TIME_A_KEY, waits)
    page.keyboard.press(key)
    return page.evaluate("window.timed")


def summary(times):
    return f"median {statistics.median(times):.0f} ms, 90% within {statistics.quantiles(times, n=10)[-1]:.0f} ms"


def time_saves(page, project, time_empty, saves, *, training):
    editor, emptied, saved = Editor(page), [], []
    for _ in range(WARM_UP + saves):
        page.wait_for_timeout(1000 * READING_SECONDS)
        emptied.append(time_empty())
        dialog_id = editor.id.text_content()
        saved.append(timed_key(page, "Enter", waits=True))
        if not project.store.dialogs.get(dialog_id).dialog.labeled or "Proposed by" not in editor.source.text_content():
            raise SystemExit(f"{dialog_id} was not saved, or the next dialog came with no proposals.")
        if is_training(project.checkpoints, "vls") != training:
            raise SystemExit(f"VLS-GPT is {'not ' * training}training, so this case measures something else.")
    return emptied[WARM_UP:], saved[WARM_UP:]


def time_edits(page, dialog_id):
    """Also gives the seconds that opening took, with no proposals made beforehand."""
    started = time.monotonic()
    editor = Editor(page).jump(dialog_id)
    opening = time.monotonic() - started
    page.wait_for_timeout(1000 * READING_SECONDS)
    page.context.set_offline(True)
    times, looks = [], set()
    for _ in range(20):
        times.append(timed_key(page, "1"))
        looks.add(editor.turn(1).inner_text())
    page.context.set_offline(False)
    if len(looks) < 2:
        raise SystemExit("The edits changed nothing on screen.")
    return times, opening


def run_case(case, folder, context, time_empty, flags):
    """The median times of the empty event and of save-and-next."""
    training = case == "training"
    settings = {"retrain": {"vls_minutes": 30.0}, "vls": {"backbone": flags.backbone} if flags.backbone else {}}
    (folder / "turnwise.toml").write_text(tomli_w.dumps(settings))
    with Server(folder, *([] if training else ["--no-train"])) as server, Project.open(folder) as project:
        page = context.new_page()
        page.goto(server.url)
        page.wait_for_selector(".tw-turn")
        deadline = time.monotonic() + 600
        while not project.store.queue.ranking() or (
            training and not project.store.runs.points(limit=1, run=_vls_run(project))
        ):
            if time.monotonic() > deadline or engine_status(project).jobs["vls"].state == "failed":
                raise SystemExit(f"The workers did not get going:\n{server.log.read_text()}")
            page.wait_for_timeout(1000)
        emptied, saved = time_saves(page, project, time_empty, flags.saves, training=training)
        print(f"{case}, {project.store.dialogs.totals().dialogs:,} dialogs")
        print(f"  empty event: {summary(emptied)}\n  save and next: {summary(saved)}", flush=True)
        if case == "idle":
            for title, dialog_id in (("an ordinary dialog", "ordinary"), (f"{LONG_TURNS} turns", "long")):
                times, opening = time_edits(page, dialog_id)
                print(f"  {title}: opened within {opening:.1f} s; an edit: {summary(times)}", flush=True)
        page.close()
    return statistics.median(emptied), statistics.median(saved)


def _vls_run(project):
    return next((run.id for run in project.store.runs.find(kind="vls", limit=1)), -1)


def measure(fitted, waiting, flags):
    medians = {}
    expect.set_options(timeout=120_000)
    with chromium() as context, empty_event(context) as time_empty:
        for case in flags.only or SIZES:
            folder = shutil.copytree(fitted, fitted.parent / case)
            copies = islice(cycle(waiting), SIZES[case] - LABELED)
            add(folder, (replace(dialog, id=f"d{number}") for number, dialog in enumerate(copies)))
            turns = tuple(islice(chain.from_iterable(dialog.turns for dialog in waiting), LONG_TURNS))
            # These two are for timing edits, and a flag keeps them out of the queue.
            add(folder, [replace(waiting[0], id="ordinary"), Dialog("long", turns)], split="test")
            with Project.open(folder) as project:
                for dialog_id in ("ordinary", "long"):
                    project.store.flags.add(dialog_id, "benchmark", "")
            medians[case] = run_case(case, folder, context, time_empty, flags)
    if idle := medians.pop("idle", None):
        print(f"Save-and-next takes {idle[1] / idle[0]:.2f}× the empty event (target: 3)")
        for case, (_, saved) in medians.items():
            print(f"{case}: {saved / idle[1]:.2f}× as long as idle (target: 2)")


def parse_flags():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--saves", type=int, default=30)
    parser.add_argument("--only", action="append", choices=SIZES)
    parser.add_argument("--backbone", help="a folder or a name, in place of the default")
    return parser.parse_args()


def main():
    flags, pool = parse_flags(), corpus("pool")
    with tempfile.TemporaryDirectory() as scratch:
        fitted = fitted_project(Path(scratch) / "fitted", pool[:LABELED])
        measure(fitted, [dialog.without_labels() for dialog in pool[LABELED:]], flags)


if __name__ == "__main__":
    main()
