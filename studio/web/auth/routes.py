"""The routes for logging in and out and changing one's password. assets/web/auth/ is the other end."""

import hashlib
import html
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from string import Template
from typing import TypeVar

import anyio.to_thread
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route

from turnwise.storage.errors import BadInput, TurnwiseError
from turnwise.studio.web import static
from turnwise.studio.web.auth.rate_limit import TooManyAttempts
from turnwise.studio.web.auth.sessions import LoginMode, Sessions

Result = TypeVar("Result")

LARGEST_FORM = 64 << 10
ADVICE = {
    "shared password": "Enter your own name, which signs your labels, and the studio’s password.",
    "accounts": "Log in to your account. An admin can add one, or set a new password.",
}


def routes(sessions: Sessions, project: Path) -> list[Route]:
    """The login routes. They replace Gradio's, which would block every other request while it checked a password."""
    # Logins wait in a line of their own, so that they take none of the threads that saves need.
    one_at_a_time = anyio.CapacityLimiter(1)

    async def in_thread(work: Callable[..., Result], request: Request, *given: str) -> Result:
        address = request.client.host if request.client else ""
        return await anyio.to_thread.run_sync(lambda: work(*given, address), limiter=one_at_a_time)

    async def log_in(request: Request) -> Response:
        """A browser gets pages, and any other client the JSON that Gradio's login would give."""
        to_page = RedirectResponse(f"./?{request.url.query}".removesuffix("?"), status_code=303)
        if request.method != "POST":
            return to_page
        # The login page's addresses are relative, and it never posts to "login/".
        is_browser, name = "text/html" in request.headers.get("accept", "") and not request.url.path.endswith("/"), ""
        origin = request.headers.get("origin", "")
        try:
            fields = await _fields(request)
            name = fields.get("username", "").strip()
            token = await in_thread(partial(sessions.log_in, origin=origin), request, name, fields.get("password", ""))
        except TurnwiseError as error:
            failure = _failure(error)
            return login_page(sessions.mode(), name, str(error), failure.status_code) if is_browser else failure
        sessions.log_out(token_of(request, sessions))
        response = to_page if is_browser else JSONResponse({"success": True})
        is_tls = request.headers.get("x-forwarded-proto", origin or request.url.scheme).startswith("https")
        response.set_cookie(sessions.cookie, token, httponly=True, samesite="lax", secure=is_tls)
        return response

    async def log_out(request: Request) -> Response:
        sessions.log_out(token_of(request, sessions))
        response = RedirectResponse("./", status_code=303)
        response.delete_cookie(sessions.cookie)
        return response

    async def change_password(request: Request) -> Response:
        try:
            fields = await _fields(request)
            if fields.get("new") != fields.get("again"):
                raise BadInput("The two new passwords differ.")
            await in_thread(
                sessions.change_password,
                request,
                token_of(request, sessions),
                fields.get("old", ""),
                fields.get("new", ""),
            )
        except TurnwiseError as error:
            return _failure(error)
        return JSONResponse({"success": True})

    async def who_am_i(request: Request) -> Response:
        visitor = request.state.visitor
        return JSONResponse({"name": visitor.actor.name, "role": visitor.actor.role, "way": visitor.mode})

    async def scope(request: Request) -> Response:
        """A key for what the browser keeps for this person in this project, since others may use the same address."""
        owner = ascii((str(project.resolve()), request.state.visitor.actor.name))
        return PlainTextResponse(hashlib.sha256(owner.encode()).hexdigest())

    return [
        Route("/login", log_in, methods=["GET", "POST"]),
        Route("/login/", log_in, methods=["POST"]),
        Route("/logout", log_out, methods=["GET", "POST"]),
        Route("/password", change_password, methods=["POST"]),
        Route("/me", who_am_i),
        Route("/scope", scope),
    ]


def login_page(mode: LoginMode, name: str = "", trouble: str = "", status: int = 200) -> Response:
    template = Template(static.text("auth/login.html"))
    texts = {"assets": static.ADDRESS, "advice": ADVICE.get(mode, ""), "name": name, "trouble": trouble}
    return HTMLResponse(template.substitute({key: html.escape(text) for key, text in texts.items()}), status)


def token_of(request: Request, sessions: Sessions) -> str:
    return request.cookies.get(sessions.cookie, "")


def refusal(status: int, message: str, headers: Mapping[str, str] | None = None) -> Response:
    """An error response. Gradio's client shows `error`, and other clients of FastAPI look for `detail`."""
    return JSONResponse({"detail": message, "error": message}, status, headers)


def _failure(error: TurnwiseError) -> Response:
    if isinstance(error, TooManyAttempts):
        return refusal(429, str(error), {"Retry-After": str(error.seconds)})
    return refusal(400 if isinstance(error, BadInput) else 503, str(error))


async def _fields(request: Request) -> dict[str, str]:
    """A form's fields. Anyone can send one, so its declared length, which the HTTP server enforces, is limited."""
    if "transfer-encoding" in request.headers or int(request.headers.get("content-length", 0)) > LARGEST_FORM:
        raise BadInput("The form is too large, or does not give its length.")
    async with request.form(max_files=0) as form:
        return {name: str(value) for name, value in form.items()}
