"""The routes for logging in and out and changing one's password. login.html and account.js are the other end."""

import hashlib
import html
from collections.abc import Callable, Mapping
from dataclasses import asdict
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
from turnwise.studio.web.auth.sessions import Sessions, Way

Result = TypeVar("Result")

LARGEST_FORM = 64 << 10
ADVICE = {
    "shared password": "Enter your own name, which signs your labels, and the studio’s password.",
    "accounts": "Log in to your account. An admin can add one, or set a new password.",
}


def routes(door: Sessions, project: Path) -> list[Route]:
    """They come before Gradio's own, whose login would check a password while every other request waited."""
    # Those who wait for their check hold none of the threads that saves need.
    one_at_a_time = anyio.CapacityLimiter(1)

    async def aside(work: Callable[..., Result], request: Request, *given: str) -> Result:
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
            token = await aside(partial(door.log_in, origin=origin), request, name, fields.get("password", ""))
        except TurnwiseError as error:
            failure = _failure(error)
            return login_page(door.way(), name, str(error), failure.status_code) if is_browser else failure
        forget(request)
        # Gradio's own check of logins stays on behind the gate, so it must know the token too.
        request.app.tokens[token] = name
        response = to_page if is_browser else JSONResponse({"success": True})
        is_tls = request.headers.get("x-forwarded-proto", origin or request.url.scheme).startswith("https")
        response.set_cookie(_cookie(request), token, httponly=True, samesite="lax", secure=is_tls)
        return response

    async def log_out(request: Request) -> Response:
        forget(request)
        response = RedirectResponse("./", status_code=303)
        response.delete_cookie(_cookie(request))
        return response

    async def change_password(request: Request) -> Response:
        try:
            fields = await _fields(request)
            if fields.get("new") != fields.get("again"):
                raise BadInput("The two new passwords differ.")
            await aside(door.change_password, request, token_of(request), fields.get("old", ""), fields.get("new", ""))
        except TurnwiseError as error:
            return _failure(error)
        return JSONResponse({"success": True})

    async def who_am_i(request: Request) -> Response:
        return JSONResponse(asdict(request.state.visitor))

    async def scope(request: Request) -> Response:
        """A key for what the browser keeps for this person in this project, since others may use the same address."""
        owner = ascii((str(project.resolve()), request.state.visitor.name))
        return PlainTextResponse(hashlib.sha256(owner.encode()).hexdigest())

    def forget(request: Request) -> None:
        door.log_out(token_of(request))
        request.app.tokens.pop(token_of(request), None)

    return [
        Route("/login", log_in, methods=["GET", "POST"]),
        Route("/login/", log_in, methods=["POST"]),
        Route("/logout", log_out, methods=["GET", "POST"]),
        Route("/password", change_password, methods=["POST"]),
        Route("/me", who_am_i),
        Route("/scope", scope),
    ]


def login_page(way: Way, name: str = "", trouble: str = "", status: int = 200) -> Response:
    template = Template((static.FOLDER / "login.html").read_text(encoding="utf-8"))
    texts = {"assets": static.ADDRESS, "advice": ADVICE.get(way, ""), "name": name, "trouble": trouble}
    return HTMLResponse(template.substitute({key: html.escape(text) for key, text in texts.items()}), status)


def token_of(request: Request) -> str:
    return request.cookies.get(_cookie(request), "")


def refusal(status: int, message: str, headers: Mapping[str, str] | None = None) -> Response:
    """Gradio's client shows `error`, and other clients of FastAPI look for `detail`."""
    return JSONResponse({"detail": message, "error": message}, status, headers)


def _failure(error: TurnwiseError) -> Response:
    if isinstance(error, TooManyAttempts):
        return refusal(429, str(error), {"Retry-After": str(error.seconds)})
    return refusal(400 if isinstance(error, BadInput) else 503, str(error))


def _cookie(request: Request) -> str:
    """The name that the pinned Gradio reads. It differs for each studio, so two on one host keep their logins apart."""
    return f"access-token-unsecure-{request.app.cookie_id}"


async def _fields(request: Request) -> dict[str, str]:
    """Anyone can send a form, so it is bounded. The HTTP server holds a body to the length that it declares."""
    if "transfer-encoding" in request.headers or int(request.headers.get("content-length", 0)) > LARGEST_FORM:
        raise BadInput("The form is too large, or does not give its length.")
    async with request.form(max_files=0) as form:
        return {name: str(value) for name, value in form.items()}
