"""The routes for logging in and out and changing one's password. login.js and account.js are the other end."""

from collections.abc import Callable, Mapping
from dataclasses import asdict
from string import Template

import anyio.to_thread
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response
from starlette.routing import Route

from turnwise.storage.errors import BadInput, TurnwiseError
from turnwise.studio.page import static
from turnwise.studio.page.door import Door, Way
from turnwise.studio.page.guessing import TooManyGuesses

LARGEST_FORM = 64 << 10
ADVICE = {
    "shared password": "Enter your own name, which signs your labels, and the studio’s password.",
    "accounts": "Log in to your account. An admin can add one, or set a new password.",
}


def routes(door: Door) -> list[Route]:
    """They come before Gradio's own, whose login would check a password while every other request waited."""
    # Those who wait for their check hold none of the threads that saves need.
    one_at_a_time = anyio.CapacityLimiter(1)

    async def with_form(request: Request, work: Callable[[Mapping[str, str], str], Response]) -> Response:
        address = request.client.host if request.client else ""
        try:
            return await anyio.to_thread.run_sync(work, await _fields(request), address, limiter=one_at_a_time)
        except TooManyGuesses as error:
            return refusal(429, str(error), {"Retry-After": str(error.seconds)})
        except TurnwiseError as error:
            return refusal(400 if isinstance(error, BadInput) else 503, str(error))

    async def log_in(request: Request) -> Response:
        def work(fields: Mapping[str, str], address: str) -> Response:
            name = fields.get("username", "")
            token = door.log_in(name, fields.get("password", ""), address)
            forget(request)
            # Gradio's own check of logins stays on behind the gate, so it must know the token too.
            request.app.tokens[token] = name.strip()
            response = JSONResponse({"success": True})
            is_tls = request.headers.get("x-forwarded-proto", request.url.scheme).startswith("https")
            response.set_cookie(_cookie(request), token, httponly=True, samesite="lax", secure=is_tls)
            return response

        return await with_form(request, work)

    async def log_out(request: Request) -> Response:
        forget(request)
        response = RedirectResponse("./", status_code=303)
        response.delete_cookie(_cookie(request))
        return response

    async def change_password(request: Request) -> Response:
        def work(fields: Mapping[str, str], address: str) -> Response:
            if fields.get("new") != fields.get("again"):
                raise BadInput("The two new passwords differ.")
            door.change_password(token_of(request), fields.get("old", ""), fields.get("new", ""), address)
            return JSONResponse({"success": True})

        return await with_form(request, work)

    async def who_am_i(request: Request) -> Response:
        return JSONResponse(asdict(request.state.visitor))

    def forget(request: Request) -> None:
        door.log_out(token_of(request))
        request.app.tokens.pop(token_of(request), None)

    return [
        Route("/login", log_in, methods=["POST"]),
        Route("/logout", log_out, methods=["GET", "POST"]),
        Route("/password", change_password, methods=["POST"]),
        Route("/me", who_am_i),
    ]


def login_page(way: Way) -> Response:
    template = Template((static.FOLDER / "login.html").read_text(encoding="utf-8"))
    return HTMLResponse(template.substitute(assets=static.ADDRESS, advice=ADVICE.get(way, "")))


def token_of(request: Request) -> str:
    return request.cookies.get(_cookie(request), "")


def refusal(status: int, message: str, headers: Mapping[str, str] | None = None) -> Response:
    """Gradio's client shows `error`, and other clients of FastAPI look for `detail`."""
    return JSONResponse({"detail": message, "error": message}, status, headers)


def _cookie(request: Request) -> str:
    """The name that the pinned Gradio reads. It differs for each studio, so two on one host keep their logins apart."""
    return f"access-token-unsecure-{request.app.cookie_id}"


async def _fields(request: Request) -> dict[str, str]:
    """Anyone can send a form, so it is bounded. The HTTP server holds a body to the length that it declares."""
    if "transfer-encoding" in request.headers or int(request.headers.get("content-length", 0)) > LARGEST_FORM:
        raise BadInput("The form is too large, or does not give its length.")
    async with request.form(max_files=0) as form:
        return {name: str(value) for name, value in form.items()}
