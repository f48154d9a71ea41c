from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from turnwise.storage.errors import BadInput
from turnwise.storage.project import Project

PASSWORD = "open sésame"


@pytest.fixture
def team(tmp_path):
    with Project.create(tmp_path) as project:
        project.store.accounts.add("Boss", PASSWORD)
        yield project.store


def test_only_a_salted_hash_of_a_password_is_stored(team, tmp_path):
    member, boss = team.accounts.add("member", PASSWORD), team.accounts.find("boss")
    assert (boss.role, member.role) == ("admin", "annotator")
    assert boss.hash.startswith("$argon2id$") and boss.hash != member.hash
    stored = b"".join(path.read_bytes() for path in tmp_path.glob("turnwise.db*"))
    assert member.hash.encode() in stored and PASSWORD.encode() not in stored


def test_a_login_ignores_the_case_of_the_name_and_how_an_accent_was_typed(team):
    assert team.accounts.check_password("BOSS", "open se\u0301same").name == "Boss"
    assert team.accounts.check_password("Boss", PASSWORD.upper()) is None
    assert team.accounts.check_password("stranger\ud800", PASSWORD) is None


def test_bad_names_passwords_and_roles_are_refused_and_change_nothing(team):
    before = team.accounts.all()
    for name in ("", " a", "a\n", "a\u200b", "x" * 65, "ｂoss"):
        with pytest.raises(BadInput, match="printable|already"):
            team.accounts.check_new(name)
    for password in ("", "7 chars", "x" * 1025, "line\nbreak", "half of a \ud800"):
        with pytest.raises(BadInput, match="password"):
            team.accounts.set_password("Boss", password)
    with pytest.raises(BadInput, match="annotator or admin"):
        team.accounts.set_role("Boss", "owner")
    with pytest.raises(BadInput, match="no account called 'nobody'"):
        team.accounts.remove("nobody")
    assert team.accounts.all() == before


def test_the_first_account_is_an_admin(tmp_path):
    with Project.create(tmp_path) as project:
        with pytest.raises(BadInput, match="first account"):
            project.store.accounts.add("member", PASSWORD, "annotator")
        assert not project.store.accounts.exist()


def test_two_admins_who_oust_each_other_at_once_leave_one(team):
    team.accounts.add("deputy", PASSWORD, "admin")

    def oust(name):
        with suppress(BadInput):
            return team.accounts.remove(name) if name == "deputy" else team.accounts.set_role(name, "annotator")

    with ThreadPoolExecutor(2) as pool:
        assert sum(map(bool, pool.map(oust, ["deputy", "Boss"]))) == 1
    [last] = [account.name for account in team.accounts.all() if account.role == "admin"]
    for change in (team.accounts.remove, lambda name: team.accounts.set_role(name, "annotator")):
        with pytest.raises(BadInput, match="only admin"):
            change(last)
