"""The manual names every command, flag, setting and public function."""

import argparse
import re
from dataclasses import asdict
from pathlib import Path

import pytest

import turnwise
from turnwise.storage.settings import Settings
from turnwise.studio.cli import COMMANDS, build_parser

DOCS = Path(__file__).parents[1] / "docs"


def section(page, heading):
    found = re.search(rf"^## {heading}\n(.*?)(?=^## |\Z)", (DOCS / page).read_text("utf-8"), re.MULTILINE | re.DOTALL)
    assert found, f"docs/{page} has no section for {heading}"
    return found[1]


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_and_exactly_its_flags_are_in_the_manual_and_have_help(name):
    [commands] = [action for action in build_parser()._actions if isinstance(action, argparse._SubParsersAction)]
    parser = commands.choices[name]
    assert parser.description
    assert all(action.help for action in parser._actions)
    flags = {flag for action in parser._actions for flag in action.option_strings} - {"-h", "--help", "--project"}
    text = section("commands.md", name)
    if "#flags-for-raw-logs" in text:
        text += section("commands.md", "Flags for raw logs")
    assert set(re.findall(r"^\| `(--[a-z-]+)", text, re.MULTILINE)) == flags


def test_the_manual_has_exactly_the_settings_with_their_defaults():
    rows = re.findall(r"^\| `(\w+\.\w+)` \| `(.*?)` \|", (DOCS / "settings.md").read_text("utf-8"), re.MULTILINE)
    defaults = asdict(Settings())
    assert dict(rows) == {f"{name}.{key}": str(value) for name in defaults for key, value in defaults[name].items()}


def test_the_manual_has_the_whole_python_api():
    text = section("commands.md", "Python API")
    assert [name for name in turnwise.__all__ if f"`{name}" not in text] == []


@pytest.mark.parametrize("page", [DOCS.parent / "README.md", *sorted(DOCS.glob("*.md"))], ids=lambda page: page.name)
def test_every_link_within_the_manual_leads_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], file
