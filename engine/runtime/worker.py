"""The entry point of the workers: `python -m turnwise.engine.runtime.worker sdm|vls|suspects PROJECT ARGUMENT`."""

import json
import os
import queue
import sys
import threading
from pathlib import Path

import psutil

from turnwise.storage.errors import Busy, TurnwiseError
from turnwise.storage.project import Project

NICENESS = 10


def listen() -> "queue.SimpleQueue[tuple[str, str]]":
    """Pass on the studio's requests, and end this process when the studio is gone."""
    requests: queue.SimpleQueue[tuple[str, str]] = queue.SimpleQueue()
    # On Windows, a thread that is reading descriptor 0 stalls the loading of libraries.
    pipe = os.fdopen(os.dup(0), "rb", buffering=0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def relay() -> None:
        try:
            for line in pipe:
                request, subject = json.loads(line)
                requests.put((request, subject))
        finally:
            os._exit(0)

    threading.Thread(target=relay, daemon=True).start()
    return requests


def lower_priority() -> None:
    """Linux sets this for one thread and its later children, so it must come before any other starts."""
    if sys.platform == "win32":
        psutil.Process().nice(psutil.BELOW_NORMAL_PRIORITY_CLASS)
    else:
        os.nice(NICENESS)


def main(learner: str, folder: str, argument: str) -> None:
    if learner != "sdm":
        lower_priority()
    requests = listen()

    from turnwise.engine.budget import Budget
    from turnwise.engine.jobs.label_errors import check_labels
    from turnwise.engine.jobs.train_vls import train_vls
    from turnwise.engine.jobs.training_job import TrainingArguments
    from turnwise.engine.runtime.sdm_worker import SdmWorker
    from turnwise.engine.serving.checkpoints import Checkpoints
    from turnwise.engine.vls.training.launcher import forget_launch

    forget_launch()
    with Project.open(Path(folder)) as project:
        if learner == "sdm":
            SdmWorker(project, train=argument == "train").serve(requests)
            return
        minutes = float(argument)
        if learner == "suspects":
            check_labels(project, Budget.of(60 * minutes))
            return
        warm_up = (
            not Checkpoints(project.checkpoints).serving().latest and minutes < project.settings.retrain.vls_minutes
        )
        train_vls(project, TrainingArguments(project.settings.vls, Budget.of(60 * minutes), warm_up=warm_up))


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except Busy:
        # Another process began the same work a moment earlier, and the studio will show that run.
        pass
    except TurnwiseError as error:
        sys.exit(str(error))
    # Unloading torch takes seconds at low priority, and a queued run is waiting for this process to end.
    os._exit(0)
