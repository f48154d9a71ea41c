"""A worker process as the studio sees it.

Its standard input is a pipe that only the studio holds. Requests go down it, and the worker exits when it
closes, which the system does for a studio that was killed outright.
"""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from turnwise.engine.serving.locks import Job

ENTRY = "turnwise.engine.runtime.worker"
LOG_TAIL_BYTES = 4096

ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
THREADS: dict[Job, dict[str, str]] = {
    # One core each for the page and the fast worker's short jobs.
    "sdm": ONE_THREAD,
    "suspects": ONE_THREAD,
    # Threads that spin while they wait would hold the very cores that low priority means to give up.
    "vls": {"OMP_WAIT_POLICY": "PASSIVE", "OPENBLAS_NUM_THREADS": "1"},
}


class Worker:
    def __init__(self, learner: Job, project: Path, log: Path, *arguments: str) -> None:
        self._log = log
        # -P and the path make the worker import what the studio imports, wherever it was started.
        env = {**THREADS[learner], **os.environ, "PYTHONPATH": os.pathsep.join(sys.path), "PYTHONUTF8": "1"}
        with log.open("wb") as output:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", ENTRY, learner, str(project), *arguments],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                bufsize=0,
                env=env,
                # Ctrl-C is for the studio, which then stops its workers in good order.
                process_group=0,
            )
        assert self._process.stdin
        self._requests = self._process.stdin

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def exit_code(self) -> int | None:
        return self._process.poll()

    def send(self, request: str, subject: str = "") -> None:
        # A worker that has died is found, and reported, by its exit code.
        with suppress(OSError, ValueError):
            self._requests.write(json.dumps([request, subject]).encode() + b"\n")

    def stop(self) -> None:
        """Safe at any moment: checkpoints and saves are atomic."""
        self._process.kill()
        self._process.wait()
        self._requests.close()

    def cause_of_death(self) -> str:
        code = self._process.wait()
        if code < 0:
            hint = ", often a sign that memory ran out" if -code == signal.SIGKILL else ""
            return f"it was killed by signal {-code} ({signal.strsignal(-code)}){hint}"
        with suppress(OSError), self._log.open("rb") as log:
            log.seek(max(log.seek(0, os.SEEK_END) - LOG_TAIL_BYTES, 0))
            if lines := log.read().decode(errors="replace").strip().splitlines():
                return f"{lines[-1].strip()} (see {self._log})"
        return f"it exited with status {code}"
