"""One studio a project. A second would train beside the first, for nothing, and hand out its own logins."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from turnwise.storage.errors import Busy, TurnwiseError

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
