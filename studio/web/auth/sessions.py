"""Decide who may log in, and whom a browser's token stands for now."""

import ipaddress
import secrets
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from turnwise.storage.db.admin.accounts import Account, Accounts, is_name
from turnwise.storage.errors import BadInput
from turnwise.studio.services.access import Actor
from turnwise.studio.web.auth.rate_limit import RateLimiter

PASSWORD_VARIABLE = "TURNWISE_PASSWORD"
LOGIN_SECONDS = 7 * 24 * 3600

LoginMode = Literal["open", "shared password", "accounts"]


@dataclass(frozen=True)
class Login:
    """One password for a team with no accounts. The name given with it signs that person's labels."""

    password: str = field(repr=False)
    generated: bool

    def admits(self, name: str, password: str) -> bool:
        given, right = (text.encode(errors="surrogatepass") for text in (password, self.password))
        return secrets.compare_digest(given, right) and is_name(name)


def is_loopback(host: str) -> bool:
    """Whether only this machine can reach `host`. Names other than localhost are not looked up, and count as public."""
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def login_for(host: str, *, share: bool, environment: Mapping[str, str]) -> Login | None:
    """The shared login, which is needed whenever a password is set or another machine could reach the page."""
    if password := environment.get(PASSWORD_VARIABLE):
        return Login(password, generated=False)
    if share or not is_loopback(host):
        return Login(secrets.token_urlsafe(12), generated=True)
    return None


@dataclass(frozen=True)
class Visitor:
    """The person behind a request, and how they got in."""

    actor: Actor
    mode: LoginMode


@dataclass(frozen=True)
class _Session:
    name: str
    # Of the account's password when it was given, so that a new password ends the login. None for the shared one.
    hash: str | None = field(repr=False)
    ends: float
    # Of the page that logged in, such as "https://studio.example", or "" for a client that is no browser.
    origin: str = ""


class Sessions:
    """A studio's logins. Accounts are read at every request, so a change made anywhere holds from the next one on."""

    def __init__(self, accounts: Accounts, login: Login | None, clock: Callable[[], float] = time.time) -> None:
        self._accounts, self._login, self._clock = accounts, login, clock
        self._sessions: dict[str, _Session] = {}
        self._limiter = RateLimiter()
        # Cookies ignore ports, so each studio on a host needs a name of its own.
        self.cookie = f"turnwise-{secrets.token_hex(8)}"
        # One check at a time: each takes 64 MB, and guesses sent together must each count against the next.
        self._checking = threading.Lock()

    def mode(self) -> LoginMode:
        """How people get in. Accounts overrule the shared password, which would let anyone in under any name."""
        if self._accounts.exist():
            return "accounts"
        return "shared password" if self._login else "open"

    def visitor(self, token: str) -> Visitor | None:
        session = self._sessions.get(token)
        if session and session.ends <= self._clock():
            session = None
        if session and session.hash:
            account = self._accounts.find(session.name)
            is_current = account and account.hash == session.hash
            return Visitor(Actor(account.name, account.role), "accounts") if account and is_current else None
        mode = self.mode()
        if mode == "open":
            return Visitor(Actor.local(), mode)
        return Visitor(Actor(session.name, "admin"), mode) if session and mode == "shared password" else None

    def log_in(self, name: str, password: str, address: str, *, origin: str = "") -> str:
        """Check the password, and return a new token."""
        session = self._check(name.strip(), password, address)
        if session is None:
            raise BadInput("The name or the password is wrong.")
        token = secrets.token_urlsafe(32)
        self._sessions[token] = replace(session, origin=origin)
        return token

    def origin(self, token: str) -> str:
        """Where this login's browser sees the studio, which a proxy may not pass on."""
        return session.origin if (session := self._sessions.get(token)) else ""

    def log_out(self, token: str) -> None:
        self._sessions.pop(token, None)

    def change_password(self, token: str, old: str, new: str, address: str) -> None:
        """Change one's own password. This login goes on, and the account's others end."""
        visitor = self.visitor(token)
        if visitor is None or visitor.mode != "accounts":
            raise BadInput("Log in to an account to change its password.")
        if self._check(visitor.actor.name, old, address) is None:
            raise BadInput("The current password is wrong.")
        renewed = self._session_for(self._accounts.set_password(visitor.actor.name, new))
        self._sessions[token] = replace(renewed, origin=self.origin(token))

    def _check(self, name: str, password: str, address: str) -> _Session | None:
        session = None

        def is_right() -> bool:
            nonlocal session
            if self.mode() == "accounts":
                account = self._accounts.check_password(name, password)
                session = self._session_for(account) if account else None
            elif self._login and self._login.admits(name, password):
                session = _Session(name, None, self._clock() + LOGIN_SECONDS)
            return session is not None

        with self._checking:
            self._limiter.attempt(name, address, is_right)
        return session

    def _session_for(self, account: Account) -> _Session:
        return _Session(account.name, account.hash, self._clock() + LOGIN_SECONDS)
