"""Runs `ServedSdm` in a child process, which is this module.

A save makes dozens of SQLite calls, and after each it must win back Python's global interpreter lock. With SDM
computing in another of the server's threads, each of those waits would take a whole switch interval.
"""

import os
import pickle
import subprocess
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from turnwise.engine.budget import Budget
from turnwise.engine.jobs.splits import has_training_labels
from turnwise.engine.jobs.train_sdm import refit_sdm
from turnwise.engine.runtime.processes import ONE_THREAD
from turnwise.engine.sdm.model import Sdm
from turnwise.engine.serving.checkpoints import Checkpoints, DamagedCheckpoint
from turnwise.engine.serving.locks import training_lock
from turnwise.engine.serving.model_cache import FusedProposer, Models
from turnwise.engine.serving.sdm_adapter import AdaptedSdm
from turnwise.storage.errors import TurnwiseError
from turnwise.storage.project import Project
from turnwise.storage.records import Dialog, Proposal

FIRST_FIT_SECONDS = 6.0


@dataclass(frozen=True)
class Prediction:
    proposals: list[Proposal] = field(default_factory=list)
    problem: str = ""  # why there are none: a broken engine costs the annotator proposals, never the means to label
    lacks_guesses: bool = False  # the served q_φ has yet to decode the dialog


class ServedSdm:
    """Thread-safe. It predicts in the caller's process, and `SdmProcess` runs one in a process of its own."""

    def __init__(self, project: Project) -> None:
        self._project, self._checkpoints = project, Checkpoints(project.checkpoints)
        self._lock = threading.Lock()
        self.reset()

    def reset(self) -> None:
        """Drop the loaded models."""
        with self._lock:
            self._models = Models(self._checkpoints, self._project.settings.vls.precision)
            self._fit_tried_at: int | None = None
            self._untaught: Sdm | None = None

    def predict(self, dialog: Dialog | None) -> Prediction:
        """With no dialog, it only gets the model ready."""
        store = self._project.store
        with self._lock:
            try:
                pair = self._served_pair() or self._first_pair()
            except (TurnwiseError, OSError) as error:
                return Prediction(problem=str(error))
            if pair is None or dialog is None:
                return Prediction()
            guesses = store.hypotheses.get(pair.q_name, [dialog.id]).get(dialog.id) if pair.q_name else None
            proposals = pair.propose(dialog, store.model_ontology(), guesses)
        return Prediction(proposals, lacks_guesses=bool(pair.q_name) and guesses is None)

    def _served_pair(self) -> FusedProposer | None:
        serving = self._checkpoints.serving()
        with suppress(DamagedCheckpoint):
            return FusedProposer(self._models.sdm.get(serving.sdm), serving.sdm, serving.q) if serving.sdm else None
        return None

    def _first_pair(self) -> FusedProposer | None:
        """Fit an SDM here and now, where none is served or its files are damaged."""
        version = self._project.store.version()
        if not has_training_labels(self._project):
            ontology = self._project.store.model_ontology()
            if not ontology.schema.slots:
                return None
            self._untaught = self._untaught or AdaptedSdm(Sdm.fit([], ontology), version)
            return FusedProposer(self._untaught, "sdm")
        if version != self._fit_tried_at:
            self._fit_tried_at = version
            # If the fast worker is already at it, its fit is as near as one begun now.
            with training_lock(self._project.checkpoints, "sdm", wait=2 * FIRST_FIT_SECONDS):
                pass
            if not self._served_pair():
                refit_sdm(self._project, Budget.of(FIRST_FIT_SECONDS), warm_up=True)
        return self._served_pair()


class SdmProcess:
    """Thread-safe: callers take turns. The child starts when it is first needed, and again if it has died."""

    def __init__(self, project: Project) -> None:
        self._folder = project.path
        self._lock = threading.Lock()
        self._child: subprocess.Popen[bytes] | None = None

    def predict(self, dialog: Dialog | None) -> Prediction:
        with self._lock:
            if self._child is None or self._child.poll() is not None:
                self._end()
                self._child = self._start()
            assert self._child.stdin and self._child.stdout
            try:
                pickle.dump(dialog, self._child.stdin)
                self._child.stdin.flush()
                answer: Prediction | str = pickle.load(self._child.stdout)
            except (OSError, EOFError, pickle.UnpicklingError):
                self._end()
                answer = "the process that makes them has stopped. It starts again for the next dialog."
        if isinstance(answer, str):
            raise TurnwiseError(answer)
        return answer

    def reset(self) -> None:
        """End the child, even in the middle of a prediction or a fit: checkpoints are written atomically."""
        if child := self._child:
            child.kill()
        with self._lock:
            self._end()

    def _start(self) -> "subprocess.Popen[bytes]":
        # -P and the path make the child import what the studio imports. Its own group keeps Ctrl-C from it.
        command = [sys.executable, "-P", "-m", __name__, str(self._folder)]
        env = {**ONE_THREAD, **os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env, process_group=0)

    def _end(self) -> None:
        child, self._child = self._child, None
        if child:
            with suppress(OSError), child:
                child.kill()


def main(folder: str) -> None:
    """Answer the studio's requests until it is gone."""
    answers, sys.stdout = sys.stdout.buffer, sys.stderr
    with Project.open(Path(folder)) as project, suppress(EOFError, BrokenPipeError):
        sdm = ServedSdm(project)
        while True:
            dialog = pickle.load(sys.stdin.buffer)
            try:
                answer: Prediction | str = sdm.predict(dialog)
            except TurnwiseError as error:
                answer = str(error)
            pickle.dump(answer, answers)
            answers.flush()


if __name__ == "__main__":
    main(*sys.argv[1:])
