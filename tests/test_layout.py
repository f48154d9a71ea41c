import ast
import importlib.util
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MAY_IMPORT = {
    "studio": {"studio", "engine", "storage", "assets"},
    "engine": {"engine", "storage"},
    "assets": {"assets", "storage"},
    "storage": {"storage"},
}
DATABASE_LIBRARIES = {"peewee", "playhouse", "sqlite3"}
JOBS = "turnwise.engine.jobs"
# The parts of storage that hold plain records or read files.
NO_DATABASE = tuple(
    f"turnwise.storage.{name}" for name in ("errors", "formats", "records", "relations", "schema", "settings")
)


def source_files(folder):
    paths = (path for path in (ROOT / folder).rglob("*") if path.is_file())
    return [path.relative_to(ROOT) for path in paths if "__pycache__" not in path.parts and path.name[0] != "."]


def imported_names(path):
    """Everything the file imports, wherever in it. `from a import b` gives both `a` and `a.b`."""
    package = ".".join(("turnwise", *path.parent.parts))
    for node in ast.walk(ast.parse((ROOT / path).read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield module
            yield from (f"{module}.{alias.name}" for alias in node.names)


@pytest.fixture(scope="module")
def imports():
    return {
        ".".join(("turnwise", *path.with_suffix("").parts)).removesuffix(".__init__"): set(imported_names(path))
        for folder in MAY_IMPORT
        for path in source_files(folder)
        if path.suffix == ".py"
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


def test_within_the_engine_only_jobs_reach_the_database(imports):
    direct = {
        module for module, names in imports.items() if {name.split(".")[0] for name in names} & DATABASE_LIBRARIES
    }
    assert {layer(module) for module in direct} == {"storage"}
    assert [module for module in direct if module.startswith(NO_DATABASE)] == []

    reaching = [
        (module, name)
        for module, names in imports.items()
        if layer(module) == "engine" and not module.startswith(JOBS)
        for name in names
        if name.startswith(("turnwise.storage.", JOBS)) and not name.startswith(NO_DATABASE)
    ]
    assert reaching == []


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
