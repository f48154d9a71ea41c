"""Run Turnwise from a clone, setting it up first where needed.

    python launch.py [COMMAND ...]      the same as `turnwise [COMMAND ...]`
    python launch.py test [ARGS ...]    the tests, with pytest's arguments; `-m slow` runs the slow ones instead

This file needs only the standard library, and keeps to syntax that Python 3.6 can read far enough to complain.
"""

import contextlib
import hashlib
import importlib.util
import json
import os
import platform
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

if sys.version_info < (3, 11):  # noqa: UP036
    sys.exit(f"turnwise: Python 3.11 or newer is needed, and {sys.executable} is {platform.python_version()}.")

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
VENV_PYTHON = VENV / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
# Says what .venv was last set up for, or UNFINISHED from the start of a set-up until its end.
RECORD = VENV / "turnwise-setup.txt"
UNFINISHED = "unfinished"

# PyPI's torch for Linux brings several GB of CUDA libraries, so it is the last resort of a machine with no GPU.
TORCH_SOURCES = (
    ["torch==2.13.0+cpu"],
    ["torch==2.13.0+cpu", "--index-url", "https://download.pytorch.org/whl/cpu"],
    ["torch==2.13.0"],
)
TEST_MODULES = ("pytest", "pytest_timeout", "xdist", "playwright")
# A file's tests share their fixtures, so they stay together. The slow browser tests come early, and should stay there.
SIDE_BY_SIDE = ["--numprocesses=logical", "--maxprocesses=4", "--dist=loadfile", "--no-loadscope-reorder"]


class SetupFailed(Exception):
    """Shown to the user without a traceback."""


def main(arguments: list[str]) -> int:
    testing = arguments[:1] == ["test"]
    try:
        python = sys.executable if already_installed(dev=testing) else prepare_venv(dev=testing)
        if testing:
            ensure_chromium(python)
    except (SetupFailed, OSError) as error:
        say(f"set-up failed: {error}")
        return 1
    except KeyboardInterrupt:
        say("set-up was interrupted, and will be redone next time.")
        return 130
    if testing:
        os.chdir(ROOT)
        return hand_over([python, "-m", "pytest", *SIDE_BY_SIDE, "-m", "not slow", *arguments[1:]])
    # -P keeps the current folder off the import path, as the installed command does.
    return hand_over([python, "-P", "-m", "turnwise", *arguments])


def already_installed(*, dev: bool) -> bool:
    """Whether this interpreter is an environment of the user's own with this very checkout installed in it."""
    from importlib import metadata  # absent from the old versions that must reach the check above

    if Path(sys.prefix).resolve() == VENV.resolve():
        return False
    if dev and not all(importlib.util.find_spec(module) for module in TEST_MODULES):
        return False
    origins = [
        json.loads(each.read_text("direct_url.json") or "{}") for each in metadata.distributions(name="turnwise")
    ]
    return any(origin.get("url") == ROOT.as_uri() and origin.get("dir_info", {}).get("editable") for origin in origins)


def prepare_venv(*, dev: bool) -> str:
    # An editable install holds the checkout's path, so a moved checkout needs installing again.
    fingerprint = hashlib.sha256(os.fsencode(ROOT) + (ROOT / "pyproject.toml").read_bytes()).hexdigest()
    target = ".[dev]" if dev else "."
    with one_at_a_time():
        record = RECORD.read_text(encoding="utf-8") if RECORD.exists() else ""
        if VENV_PYTHON.exists() and record in (f"{fingerprint} {target}", f"{fingerprint} .[dev]"):
            return str(VENV_PYTHON)
        # A killed pip can leave a package half written, and later take it for installed.
        if record == UNFINISHED or not VENV_PYTHON.exists():
            create_venv()
        RECORD.write_text(UNFINISHED, encoding="utf-8")
        installed = install(target)
        RECORD.write_text(f"{fingerprint} {target}" if installed else "", encoding="utf-8")
    if not installed:
        raise SetupFailed("pip could not install Turnwise, for the reason above. Run this command again to retry.")
    return str(VENV_PYTHON)


@contextlib.contextmanager
def one_at_a_time() -> Iterator[None]:
    """Keep a second launch from mistaking a set-up in progress for an interrupted one."""
    with Path(__file__).open("rb") as lock:
        if sys.platform != "win32":
            import fcntl

            # Some network file systems have no locks, which is no reason not to start.
            with contextlib.suppress(OSError):
                fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def create_venv() -> None:
    say(f"creating {VENV}")
    # The running interpreter may be the one about to be deleted.
    python = getattr(sys, "_base_executable", sys.executable)
    if VENV.exists():
        shutil.rmtree(VENV)
    VENV.mkdir()
    RECORD.write_text(UNFINISHED, encoding="utf-8")
    if not succeeds([python, "-m", "venv", str(VENV)]):
        raise SetupFailed("Python could not create a virtual environment. On Debian or Ubuntu, install python3-venv.")


def install(target: str) -> bool:
    say("installing Turnwise and its dependencies; the first time takes a few minutes")
    pip = [str(VENV_PYTHON), "-m", "pip", "install"]
    has_torch = [str(VENV_PYTHON), "-c", "import importlib.util as u, sys; sys.exit(not u.find_spec('torch'))"]
    if sys.platform != "darwin" and not has_nvidia_gpu() and not succeeds(has_torch):
        say("no NVIDIA GPU found: looking for PyTorch's CPU build")
        for source in TORCH_SOURCES:
            if succeeds([*pip, "--no-deps", *source], show_errors=False):
                break
    return succeeds([*pip, "--editable", target])


def has_nvidia_gpu() -> bool:
    tool = shutil.which("nvidia-smi")
    return tool is not None and succeeds([tool, "--list-gpus"], show_errors=False)


def ensure_chromium(python: str) -> None:
    if shutil.which("chromium"):
        return
    say("the browser tests need Chromium")
    if sys.platform == "linux" and os.geteuid() == 0 and shutil.which("apt-get"):
        succeeds(["apt-get", "update"])
        succeeds(["apt-get", "install", "--yes", "--no-install-recommends", "chromium"])
    if not shutil.which("chromium") and not succeeds([python, "-m", "playwright", "install", "chromium"]):
        raise SetupFailed(
            "Chromium could not be installed. Put `chromium` on PATH, "
            f"or leave out the browser tests: {python} -m pytest --ignore tests/browser"
        )


def succeeds(command: list[str], *, show_errors: bool = True) -> bool:
    """Run a set-up step. Standard input and output are left alone, because they belong to the user's command."""
    errors = None if show_errors else subprocess.DEVNULL
    status = subprocess.run(command, cwd=ROOT, stdin=subprocess.DEVNULL, stdout=sys.stderr, stderr=errors).returncode
    if status < 0:
        raise SetupFailed(f"`{' '.join(command)}` was killed by signal {-status}. Run this command again to retry.")
    return status == 0


def hand_over(command: list[str]) -> int:
    """Become the command, so that its signals and exit code are this process's own."""
    if sys.platform != "win32":
        os.execv(command[0], command)
    # Windows has no real exec. Its console sends Ctrl+C to the child as well, which decides what to do about it.
    signal.signal(signal.SIGINT, lambda *_: None)
    return subprocess.call(command)


def say(message: str) -> None:
    print(f"turnwise: {message}", file=sys.stderr, flush=True)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
