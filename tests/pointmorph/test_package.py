"""The installed package: its wheel, its public names, and the direction of its imports."""

import ast
import importlib.util
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import pointmorph as pm

ROOT = Path(__file__).parents[2]
MAY_IMPORT = {"engine": set(), "export": {"engine"}, "training": {"engine", "export"}, "server": {"engine", "export"}}


@pytest.mark.slow
def test_a_wheel_runs_the_demo_outside_the_checkout(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "__pycache__", "build", "*.egg-info"))
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", "--no-build-isolation", "--wheel-dir", tmp_path, source], check=True)
    subprocess.run([*pip, "install", "--no-deps", "--target", site, *tmp_path.glob("*.whl")], check=True)
    assert {path.name for path in site.iterdir() if path.suffix != ".dist-info"} == {"pointmorph", "bin"}

    (tmp_path / "engine.py").write_text("raise SystemExit('a user has an engine.py too')")
    code = "import pointmorph.cli, pointmorph.engine as e; print(e.__file__); pointmorph.cli.main()"
    environment = os.environ | {"PYTHONPATH": str(site)}
    result = subprocess.run(
        [sys.executable, "-c", code, "demo"], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    assert result.stdout.startswith(str(site)) and "pointwolf.onnx over HTTP" in result.stdout
    assert (tmp_path / "pointmorph-demo" / "pointwolf.png").stat().st_size > 50_000


def test_public_names_resolve_and_hide_no_submodule():
    assert all(getattr(pm, name) is not None for name in pm.__all__)
    assert not set(pm.__all__) & {*MAY_IMPORT, *(path.stem for path in (ROOT / "pointmorph").glob("*.py"))}


def test_type_checkers_see_every_public_name_and_no_other():
    block = next(node for node in ast.parse(Path(pm.__file__).read_text()).body if isinstance(node, ast.If))
    assert {alias.asname: node.module for node in block.body for alias in node.names} == pm._HOMES


def test_every_package_goes_into_the_wheel():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    files = [path for top in ("pointmorph", *MAY_IMPORT) for path in (ROOT / top).rglob("__init__.py")]
    found = {".".join(path.parent.relative_to(ROOT).parts) for path in files}
    assert {name.removeprefix("pointmorph.") for name in found} <= {name.removeprefix("pointmorph.") for name in listed}


def imported_by(path):
    """The full names of what a source file imports."""
    package = ".".join(["pointmorph", *path.parent.relative_to(ROOT).parts])
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_imports_run_one_way(package):
    for path in (ROOT / package).rglob("*.py"):
        ours = {
            name.partition(".")[2].split(".")[0] for name in imported_by(path) if name.split(".")[0] == "pointmorph"
        }
        assert ours <= {"__version__", package, *MAY_IMPORT[package]}, path
