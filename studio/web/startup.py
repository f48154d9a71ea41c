"""One studio a project. A second would train beside the first, for nothing, and hand out its own logins."""

import errno
import os
import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from turnwise.storage.errors import BadInput, Busy, TurnwiseError

LOCK = "studio.lock"
ADDRESS = "studio.address"


class StudioRunning(Busy):
    """A studio is serving the project."""


@contextmanager
def sole_studio(folder: Path) -> Iterator[Callable[[str], None]]:
    """Gives a function to tell the studio's address to. The system frees the lock of a studio that dies."""
    address = folder / ADDRESS

    def announce(url: str) -> None:
        # It only improves another studio's message, which is not worth failing for on a full disk.
        with suppress(OSError):
            address.write_text(f" at {url} (process {os.getpid()})", encoding="utf-8")

    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(folder / LOCK, timeout=0))
            address.unlink(missing_ok=True)
        except Timeout:
            where = ""
            with suppress(OSError, ValueError):
                where = address.read_text(encoding="utf-8")
            message = f"Another studio is already serving {folder}{where}. Use that one, or stop it first."
            raise StudioRunning(message) from None
        except OSError as error:
            raise TurnwiseError(f"Cannot write to {folder}: {error.strerror}.") from None
        stack.callback(address.unlink, missing_ok=True)
        yield announce


USUAL_PORTS = range(7860, 7960)


def free_port(host: str, wanted: int | None) -> int:
    """`wanted` if it is free. Port 0 asks the system for one, and `None` takes the first free usual port."""
    for port in USUAL_PORTS if wanted is None else [wanted]:
        try:
            return _try(host.strip("[]"), port)
        except (socket.gaierror, UnicodeError) as error:
            raise BadInput(f"--host {host}: no such address") from error
        except OSError as error:
            if error.errno == errno.EADDRNOTAVAIL:
                raise BadInput(f"--host {host}: not an address of this machine") from error
            if error.errno != errno.EADDRINUSE:
                raise TurnwiseError(f"cannot listen on {host}, port {port}: {error.strerror}") from error
    which = f"port {wanted} is" if wanted else f"ports {USUAL_PORTS[0]} to {USUAL_PORTS[-1]} are"
    raise TurnwiseError(f"{which} already in use: stop the other program, or choose another port with --port")


def _try(host: str, port: int) -> int:
    with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
        if os.name == "posix":
            # Otherwise the connections of a studio that has just stopped would hold its port for a minute.
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        probe.bind((host, port))
        return probe.getsockname()[1]
