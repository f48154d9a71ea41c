"""Every request passes here before Gradio sees it. Without a login, or an admin's role, only what is listed goes on."""

import os
from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from turnwise.storage.errors import TurnwiseError
from turnwise.studio.services.downloads import is_withdrawn
from turnwise.studio.web import static
from turnwise.studio.web.auth.access import ADMINS_ONLY, PASSWORD_VARIABLE, is_loopback
from turnwise.studio.web.auth.permissions import NO_API, Grants
from turnwise.studio.web.auth.routes import login_page, refusal, token_of
from turnwise.studio.web.auth.sessions import Sessions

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


API = "/gradio_api"
# Scripts, styles and the way in: nothing of the project's.
PUBLIC = {
    *("/login", "/login/", "/logout", "/theme.css", "/favicon.ico", "/manifest.json", "/pwa_icon", "/robots.txt"),
    *(f"{API}/{name}" for name in ("startup-events", "theme.css", "app_id", "app_id/", "user", "user/")),
}
PUBLIC_FOLDERS = ("/assets/", "/static/", "/svelte/", f"/{static.ADDRESS}/")
FOR_ANNOTATORS = {"/me", "/scope", "/password", f"{API}/login_check", f"{API}/queue/data"}
SERVER_FUNCTIONS = {f"{API}/component_server", f"{API}/component_server/"}
EVENTS = {f"{API}/run/predict", f"{API}/queue/join"}
FILES = (f"{API}/file=", f"{API}/file/")
UPLOADS = {f"{API}/upload", f"{API}/upload/"}

LARGEST_CALL = 64 << 20
LARGEST_UPLOAD = 2 << 30
# Room for the lines that a form puts around its file.
FORM_OVERHEAD = 64 << 10
TOO_LARGE = f"A file can have up to {LARGEST_UPLOAD >> 30} GB. Zip it, or read it on the server with 'turnwise import'."
NEEDS_LOGIN = (
    "This studio has no login, so it answers only to programs on its own machine, at localhost. The request {sign}.\n"
    "To serve it through a proxy or under another name, add an account with 'turnwise users add NAME', "
    f"or restart it with {PASSWORD_VARIABLE} set.\n"
)


class AuthMiddleware:
    def __init__(
        self, app: ASGIApp, *, door: Sessions, grants: Grants, scratch: Path, epoch: Callable[[], int]
    ) -> None:
        self._app, self._door, self._grants, self._scratch = app, door, grants, scratch
        self._epoch = epoch

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        if scope["type"] != "http":
            return await send({"type": "websocket.close"})

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                # Another site must not frame the page to steal clicks.
                headers["X-Frame-Options"] = "SAMEORIGIN"
                if not _path(scope).startswith(PUBLIC_FOLDERS):
                    # Nor may a cache show one person's page to the next.
                    headers["Cache-Control"] = "no-store"
            await send(message)

        try:
            answerer = await self._answerer(Request(scope, receive))
        except TurnwiseError as error:
            answerer = refusal(503, str(error))
        except ClientDisconnect:
            return None
        return await answerer(scope, receive, send_guarded)

    async def _answerer(self, request: Request) -> ASGIApp:
        """Gradio, or a refusal."""
        path = _path(request.scope)
        if self._door.way() == "open":
            if sign := proxy_sign(request):
                return PlainTextResponse(NEEDS_LOGIN.format(sign=f"came through a proxy: it {sign}"), 403)
        elif origin := self._door.origin(token_of(request)):
            request = _addressed_to(origin, request)
        if _is_from_another_site(request):
            return refusal(403, "Another site's page may not call the studio.")
        if path in PUBLIC or path.startswith(PUBLIC_FOLDERS):
            return self._app
        visitor = self._door.visitor(token_of(request))
        if visitor is None:
            return login_page(self._door.way()) if path == "/" else refusal(401, "Log in first.")
        if visitor.way == "open" and not is_loopback(_parts(f"//{request.headers.get('host', '')}")[0]):
            # A site that points its own name at this machine must not get to read the page.
            return PlainTextResponse(NEEDS_LOGIN.format(sign="was for another name"), 400)
        request.state.visitor = visitor
        if visitor.role != "admin":
            return await self._for_annotator(request, path)
        if path in UPLOADS and int(request.headers.get("content-length", 0)) > LARGEST_UPLOAD + FORM_OVERHEAD:
            return refusal(413, TOO_LARGE)
        # Gradio would also serve its own caches, and fetch a web address on the caller's behalf.
        if path.startswith(FILES) and not self._is_scratch(path[len(FILES[0]) :]):
            return refusal(403, "Only uploads and exports are served.")
        if path.startswith(FILES) and is_withdrawn(Path(path[len(FILES[0]) :]).resolve(), self._epoch()):
            return refusal(410, "Dialogs have been deleted or restored since this export. Export again.")
        return self._app

    async def _for_annotator(self, request: Request, path: str) -> ASGIApp:
        if path in FOR_ANNOTATORS or path.startswith(f"{API}/heartbeat/"):
            return self._app
        if path in ("/", "/config"):
            return self._rewriting(self._grants.html if path == "/" else self._grants.config)
        if path == f"{API}/info":
            return JSONResponse(NO_API)
        is_json = request.headers.get("content-type", "").startswith("application/json")
        if not is_json or path not in SERVER_FUNCTIONS | EVENTS:
            return refusal(403, ADMINS_ONLY)
        body = await _body(request)
        if body is None:
            return refusal(413, "The request is too large.")
        if path in EVENTS:
            return self._replaying(body) if self._grants.allow_event(body) else refusal(403, ADMINS_ONLY)
        # A script sees only the answers of server functions that succeed, so this is worded as calls.py would word it.
        refused: Response = JSONResponse({"ok": False, "message": ADMINS_ONLY})
        return self._replaying(body) if self._grants.allow_server_function(body) else refused

    def _replaying(self, body: bytes) -> ASGIApp:
        """Gradio, given a body that has been read already."""
        unread = [{"type": "http.request", "body": body}]

        async def app(scope: Scope, receive: Receive, send: Send) -> None:
            async def again() -> Message:
                return unread.pop() if unread else await receive()

            await self._app(scope, again, send)

        return app

    def _rewriting(self, change: Callable[[str], str]) -> ASGIApp:
        """Gradio, with the text of its answer changed."""

        async def app(scope: Scope, receive: Receive, send: Send) -> None:
            messages: list[Message] = []

            async def keep(message: Message) -> None:
                messages.append(message)

            await self._app({**scope, "query_string": b""}, receive, keep)
            start, text = messages[0], b"".join(message.get("body", b"") for message in messages).decode()
            kind = MutableHeaders(scope=start).get("content-type")
            response = Response(change(text) if start["status"] == 200 else text, start["status"], media_type=kind)
            await response(scope, receive, send)

        return app

    def _is_scratch(self, name: str) -> bool:
        try:
            return Path(name).is_absolute() and Path(name).resolve().is_relative_to(self._scratch)
        except (OSError, ValueError):
            return False


async def _body(request: Request) -> bytes | None:
    """None if it is too large."""
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > LARGEST_CALL:
            return None
    return bytes(body)


def _path(scope: Scope) -> str:
    """As the router will see it, also behind a proxy that serves the studio in a folder."""
    path, root = scope["path"], scope.get("root_path", "")
    return str(path.removeprefix(root) if path.startswith(f"{root}/") else path)


def _addressed_to(origin: str, request: Request) -> Request:
    """The request, with the address at which its browser logged in, unless a proxy has given the address itself.

    Many proxies replace Host or drop its port, and Gradio would then point the page at an address that only they reach.
    """
    headers, host = MutableHeaders(scope=request.scope), _parts(origin)[1]
    if host and "x-forwarded-host" not in headers and (origin != f"http://{headers.get('host')}"):
        headers["x-forwarded-host"] = host
        headers.setdefault("x-forwarded-proto", origin.partition(":")[0])
    return Request(request.scope, request.receive)


def _is_from_another_site(request: Request) -> bool:
    """Following a link to the page is fine. Browsers send Sec-Fetch-Site only over TLS or to loopback."""
    headers, path = request.headers, _path(request.scope)
    is_page = (request.method, path) == ("GET", "/")
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none") and not (is_page and headers.get("sec-fetch-mode") == "navigate")
    if path == "/login" and "x-forwarded-host" not in headers and proxy_sign(request):
        # The proxy may have hidden the studio's address, and the password is proof enough.
        return False
    # An image or a script is asked for with no Origin, and with the login's cookie.
    is_public = is_page or path.startswith(PUBLIC_FOLDERS)
    if origin := headers.get("origin", None if is_public or not token_of(request) else headers.get("referer")):
        host = headers.get("x-forwarded-host", headers.get("host", "")).split(",")[0].strip()
        return _parts(origin)[1] != host.lower()
    return False


def _parts(address: str) -> tuple[str, str]:
    """Its host, without and with the port."""
    try:
        parts = urlsplit(address)
    except ValueError:
        return "", ""
    return parts.hostname or "", parts.netloc.lower()
