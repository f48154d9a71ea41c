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
from pathlib import Path

from turnwise.engine.jobs.processes import ONE_THREAD
from turnwise.engine.jobs.served_sdm import Prediction, ServedSdm
from turnwise.storage.errors import TurnwiseError
from turnwise.storage.project import Project
from turnwise.storage.records import Dialog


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
