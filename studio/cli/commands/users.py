"""`turnwise users`: the accounts that may log in to the studio."""

import argparse
import getpass
import sys
from typing import TYPE_CHECKING, TextIO

from turnwise.storage.errors import BadInput
from turnwise.studio.cli.output import print_columns, print_json, results

if TYPE_CHECKING:
    from turnwise.storage.db.accounts import Accounts

HELP = "List, add, change or remove the accounts that may log in to the studio."

ROLES = ("annotator", "admin")
# Longer than any password may be, so that a longer line is refused and not cut short.
LONGEST_LINE = 8192


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "action",
        nargs="?",
        default="list",
        choices=("list", "add", "password", "role", "remove"),
        help="what to do (default: list); add and password ask for the password, or read one line of stdin",
    )
    parser.add_argument("name", nargs="?", metavar="NAME", help="the account's name, which signs its labels")
    parser.add_argument(
        "--role", choices=ROLES, help="for add and role (add's default: admin for the first account, then annotator)"
    )
    parser.add_argument("--json", action="store_true", help="print the accounts, as they then are, as JSON")


def run(args: argparse.Namespace) -> None:
    if (args.name is None) != (args.action == "list"):
        raise BadInput("users list takes no name." if args.name else f"Name the account: users {args.action} NAME")
    if args.action == "role" and not args.role:
        raise BadInput("Give the new role: --role annotator or --role admin.")
    if args.role and args.action not in ("add", "role"):
        raise BadInput(f"--role goes with add and role, not with {args.action}.")

    from turnwise.storage.project import Project

    with results() as out, Project.find(args.project) as project:
        if args.action != "list":
            print(
                _change(project.store.accounts, args.action, args.name, args.role),
                file=sys.stderr if args.json else out,
            )
        if args.json:
            accounts = project.store.accounts.all()
            print_json({"users": [{"name": one.name, "role": one.role, "added": one.added} for one in accounts]}, out)
        elif args.action == "list":
            _list(project.store.accounts, out)


def _change(accounts: "Accounts", action: str, name: str, role: str | None) -> str:
    if action == "add":
        # Before the password is asked for, so that nobody types one in vain.
        accounts.check_new(name, role)
        after = "" if accounts.exist() else " From now on, everyone must log in to an account."
        account = accounts.add(name, _read_password(name), role)
        return f"Added {account.name} as an {account.role}.{after}"
    name = accounts.get(name).name
    if action == "password":
        accounts.set_password(name, _read_password(name))
        return f"{name} has a new password, and must log in again."
    if action == "role":
        return f"{name} is now an {accounts.set_role(name, role or '').role}."
    accounts.remove(name)
    return f"Removed {name}. Their labels stay."


def _list(accounts: "Accounts", out: TextIO) -> None:
    if rows := [[account.name, account.role, account.added[:10]] for account in accounts.all()]:
        print_columns([["name", "role", "added"], *rows], out)
    else:
        print("No accounts. Add the first admin with: turnwise users add NAME", file=out)


def _read_password(name: str) -> str:
    """Never from a flag, which other users of the machine and the shell's history would see."""
    try:
        if sys.stdin and sys.stdin.isatty():
            password = getpass.getpass(f"Password for {name}: ")
            if password != getpass.getpass("Again: "):
                raise BadInput("The two passwords differ.")
            return password
        if line := sys.stdin and sys.stdin.readline(LONGEST_LINE):
            return line.rstrip("\r\n").removeprefix("\ufeff")
    except UnicodeDecodeError:
        raise BadInput(f"The password is not text in this terminal's encoding, {sys.stdin.encoding}.") from None
    except EOFError:
        pass
    raise BadInput("No password was given. Type it when asked, or pipe it in as one line.")
