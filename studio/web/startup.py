"""Find the port that the studio will listen on."""

import errno
import os
import socket

from turnwise.storage.errors import BadInput, TurnwiseError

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
