"""The rules of the code's layout, which docs/development.md explains."""

import ast
import functools
import graphlib
import importlib.util
import re
import shutil
import subprocess
import sys
import zipfile
from collections import Counter, defaultdict
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MAY_IMPORT = {
    "studio": {"studio", "engine", "storage", "assets"},
    "engine": {"engine", "storage"},
    "assets": {"assets", "storage"},
    "storage": {"storage"},
}
DATABASE_LIBRARIES = ("peewee", "playhouse", "sqlite3")
STORE = ("turnwise.storage.db", "turnwise.storage.project")
# The parts of the engine that work on a project. The models and scorers take plain records.
USE_THE_STORE = tuple(f"turnwise.engine.{name}" for name in ("jobs", "research", "runtime", "serving"))
RESEARCH_COMMANDS = ("turnwise.studio.cli.commands.research", "turnwise.studio.cli.reports")
MOST_MODULES_IN_A_FOLDER = 23


def source_files(folder):
    paths = (path for path in (ROOT / folder).rglob("*") if path.is_file())
    return [path.relative_to(ROOT) for path in paths if "__pycache__" not in path.parts and path.name[0] != "."]


@functools.cache
def syntax_trees(folder):
    paths = [path for path in source_files(folder) if path.suffix == ".py"]
    return [(path, ast.parse((ROOT / path).read_text(encoding="utf-8"))) for path in paths]


def imported_names(path, tree):
    """Everything the file imports, wherever in it. `from a import b` gives both `a` and `a.b`."""
    package = ".".join(("turnwise", *path.parent.parts))
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield module
            yield from (f"{module}.{alias.name}" for alias in node.names)


@pytest.fixture(scope="module")
def imports():
    return {
        ".".join(("turnwise", *path.with_suffix("").parts)).removesuffix(".__init__"): set(imported_names(path, tree))
        for folder in MAY_IMPORT
        for path, tree in syntax_trees(folder)
    }


def layer(name):
    return name.removeprefix("turnwise.").split(".")[0]


def test_imports_run_one_way(imports):
    assert "turnwise.storage.errors" in imports["turnwise.studio.cli"]
    backwards = [
        (module, name)
        for module, names in imports.items()
        for name in names
        if layer(name) in MAY_IMPORT.keys() - MAY_IMPORT[layer(module)]
    ]
    assert backwards == []


def test_the_folders_are_imported_only_under_the_package_name(imports):
    bare = [(module, name) for module, names in imports.items() for name in names if name.split(".")[0] in MAY_IMPORT]
    assert bare == []


def importers(imports, wanted, *, within):
    """The modules under `within` that import anything under `wanted`."""
    inside = [module for module in imports if module.startswith(within)]
    assert inside, f"there is no module under {within}"
    return [module for module in inside if any(name.startswith(wanted) for name in imports[module])]


def test_no_packages_or_modules_import_each_other_in_a_cycle(imports):
    needs = defaultdict(set)
    for module, names in imports.items():
        for name in names & imports.keys():
            # An import joins the two siblings at which the names part, so a cycle between packages shows too.
            ours, theirs = module.split("."), name.split(".")
            depth = next((n for n, pair in enumerate(zip(ours, theirs, strict=False), 1) if len(set(pair)) > 1), 0)
            if depth:
                needs[".".join(ours[:depth])].add(".".join(theirs[:depth]))
    assert "turnwise.engine.crf" in needs["turnwise.engine.sdm"]
    graphlib.TopologicalSorter(needs).prepare()


def test_only_storage_speaks_sql(imports):
    assert {layer(module) for module in importers(imports, DATABASE_LIBRARIES, within="turnwise")} == {"storage"}


def test_models_and_file_formats_do_not_reach_the_store(imports):
    reaching = importers(imports, STORE + USE_THE_STORE, within=("turnwise.engine", "turnwise.storage.formats"))
    assert [module for module in reaching if not module.startswith(USE_THE_STORE)] == []


def test_only_the_research_commands_import_the_experiments(imports):
    found = importers(imports, "turnwise.engine.research", within="turnwise")
    assert [module for module in found if not module.startswith(("turnwise.engine.research", *RESEARCH_COMMANDS))] == []


def test_services_know_no_front_end(imports):
    front_ends = ("gradio", "starlette", "fastapi", "argparse", "turnwise.studio.web", "turnwise.studio.cli")
    assert importers(imports, front_ends, within="turnwise.studio.services") == []


def test_tabs_and_commands_reach_the_store_only_through_services():
    found = [
        f"{path}:{node.lineno}"
        for folder in ("studio/web/tabs", "studio/cli")
        for path, tree in syntax_trees(folder)
        for node in ast.walk(tree)
        if (isinstance(node, ast.Attribute) and node.attr == "store")
        or (isinstance(node, ast.alias) and node.name == "Store")
    ]
    assert found == []


def test_the_lower_layers_name_no_flag_or_command():
    texts = [
        (f"{path}:{node.lineno}", node.value)
        for folder in ("engine", "storage")
        for path, tree in syntax_trees(folder)
        for node in values_in(tree)
    ]
    assert len(texts) > 1000
    assert [
        place for place, text in texts if re.search(r"\s--[a-z]{2}|^--[a-z-]+ |'turnwise [a-z]|\b[A-Z]\w+ tab\b", text)
    ] == []


def values_in(tree):
    """The string constants, without docstrings."""
    docstrings = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    strings = (node for node in ast.walk(tree) if isinstance(node, ast.Constant) and isinstance(node.value, str))
    return [node for node in strings if node not in docstrings]


def test_every_module_and_public_class_has_a_docstring():
    bare = [
        f"{path}: {getattr(node, 'name', 'the module')}"
        for folder in MAY_IMPORT
        for path, tree in syntax_trees(folder)
        for node in (tree, *(each for each in tree.body if isinstance(each, ast.ClassDef) and each.name[0] != "_"))
        if not ast.get_docstring(node)
    ]
    assert bare == []


def test_no_folder_has_too_many_modules(imports):
    sizes = Counter(module.rpartition(".")[0] for module in imports)
    assert {folder: size for folder, size in sizes.items() if size > MOST_MODULES_IN_A_FOLDER} == {}


@pytest.mark.slow
def test_the_wheel_holds_every_source_file_and_asset_and_nothing_else(tmp_path):
    for folder in (*MAY_IMPORT, "turnwise"):
        shutil.copytree(ROOT / folder, tmp_path / folder, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path)
    build = "from setuptools import build_meta; build_meta.build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=tmp_path, check=True)

    [wheel] = (tmp_path / "dist").iterdir()
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if ".dist-info/" not in name}
    expected = {f"turnwise/{path.as_posix()}" for folder in MAY_IMPORT for path in source_files(folder)}
    expected |= {f"turnwise/{path.name}" for path in (ROOT / "turnwise").glob("*.*") if path.name[0] != "."}
    assert packed == expected
