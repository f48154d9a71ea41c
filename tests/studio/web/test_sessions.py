from contextlib import suppress

import pytest
from argon2 import PasswordHasher, profiles

from tests.studio.web.calling import PASSWORD
from turnwise.storage.errors import BadInput
from turnwise.studio.services.access import Actor
from turnwise.studio.web.auth.rate_limit import FORGOTTEN_SECONDS, RateLimiter, TooManyAttempts
from turnwise.studio.web.auth.sessions import LOGIN_SECONDS, Login, Sessions, Visitor

SHARED = Login("the team's", generated=False)


class Clock:
    now = 1000.0

    def __call__(self):
        return self.now


def admits(sessions, name, password):
    with suppress(BadInput):
        return bool(sessions.log_in(name, password, "here"))
    return False


@pytest.fixture
def store(project, monkeypatch):
    monkeypatch.setattr(
        "turnwise.storage.db.admin.accounts._hasher", lambda: PasswordHasher.from_parameters(profiles.CHEAPEST)
    )
    monkeypatch.setattr("turnwise.storage.db.admin.accounts._decoy", lambda: "not a hash")
    return project.store


def test_the_first_account_ends_the_shared_password_and_the_logins_made_with_it(store):
    sessions = Sessions(store.accounts, SHARED)
    token = sessions.log_in(" boss ", SHARED.password, "here")
    assert (sessions.visitor(token), sessions.visitor("")) == (Visitor(Actor("boss", "admin"), "shared password"), None)
    store.accounts.add("boss", PASSWORD)
    assert sessions.visitor(token) is None
    assert not admits(sessions, "boss", SHARED.password) and not admits(sessions, "newcomer", SHARED.password)


def test_a_login_ends_with_its_password_its_account_or_its_week(store):
    store.accounts.add("boss", PASSWORD)
    store.accounts.add("Member", PASSWORD)
    sessions = Sessions(store.accounts, None, clock := Clock())

    def wait_a_week():
        clock.now += LOGIN_SECONDS

    def replace_account():
        store.accounts.remove("member")
        store.accounts.add("Member", PASSWORD)

    for end in (lambda: store.accounts.set_password("member", PASSWORD), replace_account, wait_a_week):
        token = sessions.log_in("MEMBER", PASSWORD, "here")
        assert sessions.visitor(token) == Visitor(Actor("Member", "annotator"), "accounts")
        end()
        assert sessions.visitor(token) is None


def test_changing_ones_password_needs_the_old_one_and_ends_ones_other_logins(store):
    store.accounts.add("boss", PASSWORD)
    sessions = Sessions(store.accounts, None)
    here, there = (sessions.log_in("boss", PASSWORD, place) for place in ("here", "there"))
    with pytest.raises(BadInput, match="current password"):
        sessions.change_password(here, "a guess", "a new password", "here")
    sessions.change_password(here, PASSWORD, "a new password", "here")
    assert (sessions.visitor(here).actor.name, sessions.visitor(there)) == ("boss", None)
    assert admits(sessions, "boss", "a new password") and not admits(sessions, "boss", PASSWORD)


@pytest.mark.parametrize(
    ("guesser", "free"),
    [(lambda n: ("boss", "here"), 5), (lambda n: (f"name {n}", "here"), 20), (lambda n: ("boss", f"place {n}"), 50)],
)
def test_a_guesser_gets_about_one_try_a_minute_whatever_they_vary(guesser, free):
    guesses, tries = RateLimiter(clock := Clock()), []
    for second in range(3600):
        clock.now += 1
        with suppress(TooManyAttempts):
            guesses.attempt(*guesser(second), lambda second=second: tries.append(second))
    assert tries[:free] == list(range(free))
    assert tries[-1] - tries[-2] == 60
    assert len(tries) < free + 66


def test_a_wait_holds_back_even_the_right_password_but_nobody_else_and_is_forgotten():
    guesses = RateLimiter(clock := Clock())
    for _ in range(5):
        assert not guesses.attempt("boss", "there", lambda: False)
    with pytest.raises(TooManyAttempts, match="in 1 second"):
        guesses.attempt("BOSS", "there", lambda: True)
    assert guesses.attempt("boss", "here", lambda: True) and guesses.attempt("member", "there", lambda: True)
    clock.now += FORGOTTEN_SECONDS
    assert [guesses.attempt("boss", "there", lambda: False) for _ in range(5)] == [False] * 5
