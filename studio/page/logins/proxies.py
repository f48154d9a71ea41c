"""Telling whether a request came through a proxy, which connects from loopback on behalf of anyone."""

import os
from pathlib import Path

from starlette.datastructures import Headers
from starlette.requests import Request

FORWARDING_HEADERS = ("forwarded", "via", "x-real-ip", "x-client-ip", "true-client-ip", "cf-connecting-ip")
FORWARDING_PREFIXES = ("x-forwarded-", "x-original-")
# Linux lists every TCP socket here, with the user who owns it.
SOCKETS = (Path("/proc/net/tcp"), Path("/proc/net/tcp6"))


def proxy_sign(request: Request) -> str:
    """What gives a proxy away, as the end of a sentence that begins "The request…", or "" if nothing does.

    nginx adds no header unless it is told to, and puts the studio's own address in Host. It shows in how it connects.
    """
    headers = request.headers
    for name in headers:
        if name in FORWARDING_HEADERS or name.startswith(FORWARDING_PREFIXES):
            return f"has the header {name.title()}"
    if request.scope["http_version"] == "1.0":
        return "uses HTTP/1.0"
    if _has_proxys_connection_header(headers):
        return "has a proxy's Connection header"
    if "connection" not in headers and _is_from_another_user(request):
        return "was passed on by another user's program"
    return ""


def _has_proxys_connection_header(headers: Headers) -> bool:
    """A browser always sends keep-alive. A script may send close, but only nginx sends it first, after Host."""
    connection = headers.get("connection", "").lower()
    if headers.get("user-agent", "").startswith("Mozilla/") and "accept-language" in headers:
        return connection != "keep-alive"
    own = [name for name in headers if name != "host"][:1] == ["connection"]
    return connection == "upgrade" or (connection == "close" and own)


def _is_from_another_user(request: Request) -> bool:
    """Whether a service's account, such as www-data, owns the other end of the connection. Only Linux tells."""
    client, server = request.scope.get("client"), request.scope.get("server")
    if not client or not server:
        return False
    for table in (path for path in SOCKETS if os.access(path, os.R_OK)):
        for line in table.read_text(encoding="ascii").splitlines()[1:]:
            _, local, remote, _, _, _, _, owner, *_ = line.split()
            if local.endswith(f":{client[1]:04X}") and remote.endswith(f":{server[1]:04X}"):
                return int(owner) not in (0, os.getuid())
    return False
