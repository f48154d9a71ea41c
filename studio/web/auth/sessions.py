"""Logins, with no page: who gets in, and who a browser's token stands for now."""

import secrets
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal

from turnwise.storage.db.accounts import Account, Accounts, Role
from turnwise.storage.errors import BadInput
from turnwise.studio.web.auth.access import PASSWORD_VARIABLE, Login, local_user, login_for
from turnwise.studio.web.auth.rate_limit import RateLimiter

__all__ = ["PASSWORD_VARIABLE", "login_for"]

LOGIN_SECONDS = 7 * 24 * 3600

Way = Literal["open", "shared password", "accounts"]


@dataclass(frozen=True)
class Visitor:
    name: str
    role: Role
    way: Way


@dataclass(frozen=True)
class _Session:
    name: str
    # Of the account's password when it was given, so that a new password ends the login. None for the shared one.
    hash: str | None = field(repr=False)
    ends: float
    # Of the page that logged in, such as "https://studio.example", or "" for a client that is no browser.
    origin: str = ""


class Sessions:
    """Accounts are read for every question, so that a change made anywhere holds from the next call on."""

    def __init__(self, accounts: Accounts, login: Login | None, clock: Callable[[], float] = time.time) -> None:
        self._accounts, self._login, self._clock = accounts, login, clock
        self._passes: dict[str, _Session] = {}
        self._guesses = RateLimiter()
        # One check at a time: each takes 64 MB, and guesses sent together must each count against the next.
        self._checking = threading.Lock()

    def way(self) -> Way:
        """Accounts overrule the shared password, which would otherwise let anyone in under any name."""
        if self._accounts.exist():
            return "accounts"
        return "shared password" if self._login else "open"

    def visitor(self, token: str) -> Visitor | None:
        held = self._passes.get(token)
        if held and held.ends <= self._clock():
            held = None
        if held and held.hash:
            account = self._accounts.find(held.name)
            return Visitor(account.name, account.role, "accounts") if account and account.hash == held.hash else None
        way = self.way()
        if way == "open":
            return Visitor(local_user(), "admin", way)
        return Visitor(held.name, "admin", way) if held and way == "shared password" else None

    def admits(self, name: str, password: str) -> bool:
        return self._check(name, password, "") is not None

    def log_in(self, name: str, password: str, address: str, *, origin: str = "") -> str:
        """A new token."""
        held = self._check(name.strip(), password, address)
        if held is None:
            raise BadInput("The name or the password is wrong.")
        token = secrets.token_urlsafe(32)
        self._passes[token] = replace(held, origin=origin)
        return token

    def origin(self, token: str) -> str:
        """Where this login's browser sees the studio, which a proxy may not pass on."""
        return held.origin if (held := self._passes.get(token)) else ""

    def log_out(self, token: str) -> None:
        self._passes.pop(token, None)

    def change_password(self, token: str, old: str, new: str, address: str) -> None:
        """This login goes on, and the account's others end."""
        visitor = self.visitor(token)
        if visitor is None or visitor.way != "accounts":
            raise BadInput("Log in to an account to change its password.")
        if self._check(visitor.name, old, address) is None:
            raise BadInput("The current password is wrong.")
        renewed = self._pass_for(self._accounts.set_password(visitor.name, new))
        self._passes[token] = replace(renewed, origin=self.origin(token))

    def _check(self, name: str, password: str, address: str) -> _Session | None:
        held = None

        def is_right() -> bool:
            nonlocal held
            if self.way() == "accounts":
                account = self._accounts.check_password(name, password)
                held = self._pass_for(account) if account else None
            elif self._login and self._login.admits(name, password):
                held = _Session(name, None, self._clock() + LOGIN_SECONDS)
            return held is not None

        with self._checking:
            self._guesses.attempt(name, address, is_right)
        return held

    def _pass_for(self, account: Account) -> _Session:
        return _Session(account.name, account.hash, self._clock() + LOGIN_SECONDS)
