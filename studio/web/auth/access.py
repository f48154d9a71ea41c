"""Who may use the page, and under what name their labels are saved."""

import getpass
import ipaddress
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field

import gradio as gr

from turnwise.storage.db.accounts import is_name

PASSWORD_VARIABLE = "TURNWISE_PASSWORD"
ADMINS_ONLY = "Only an admin can do that."


@dataclass(frozen=True)
class Login:
    """One password for a team with no accounts. The name given with it signs that person's labels."""

    password: str = field(repr=False)
    generated: bool

    def admits(self, name: str, password: str) -> bool:
        given, right = (text.encode(errors="surrogatepass") for text in (password, self.password))
        return secrets.compare_digest(given, right) and is_name(name)


def is_loopback(host: str) -> bool:
    """Names other than localhost are not looked up, so they count as reachable from outside."""
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def login_for(host: str, *, share: bool, environment: Mapping[str, str]) -> Login | None:
    """A login is needed whenever a password is set, or another machine could reach the page."""
    if password := environment.get(PASSWORD_VARIABLE):
        return Login(password, generated=False)
    if share or not is_loopback(host):
        return Login(secrets.token_urlsafe(12), generated=True)
    return None


def annotator(request: gr.Request) -> str:
    """The name of the login behind a request, or with no login, of whoever runs the studio."""
    return str(request.state.visitor.name)


def local_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        # A container may run under a user id that has no name.
        return "local"
