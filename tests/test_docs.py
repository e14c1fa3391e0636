"""The manual's examples run, its gallery is complete, and its links lead somewhere."""

import inspect
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack

import numpy as np
import pytest
import torch
import typer
from PIL import Image

import pointmorph as pm
from docs import gallery
from pointmorph.cli import app
from tests.manual import PAGES, ROOT, blocks, commands, write_files
from tests.processes import COMMAND, server

ADDRESS = re.compile(r"(127\.0\.0\.1|localhost):8000")
LONG = pytest.mark.slow
MARKS = {
    "export.md": LONG,
    "integrations.md": LONG,
    "serving.md": LONG,
    "gpu.md": pytest.mark.skipif(not torch.cuda.is_available(), reason="it needs a GPU"),
}
BEFORE = {
    "export.md": "import sys; sys.modules['pointmorph'] = sys.modules['torch'] = None",
    "gpu.md": "import torch, pointmorph as pm; points, next_batch = torch.rand(2, 8, 1024, 3, device='cuda')",
}
TINY = ["--model", "pointnet-small", "--points", "32", "--epochs", "1"]
SHORTENED = {"train": TINY, "compare": [*TINY, "--seeds", "1"]}
RUNS = {"serving.md": ["runs/adapc"], "comparing.md": ["runs/mixed", "runs/plain"]}


def pages_with(language):
    return [page for page in PAGES if blocks(page, language)]


def is_runnable(words):
    """Ray has tests of its own, and `make`, `pip` and `docker` set a machine up."""
    return words[0] in ("pointmorph", "python", "curl", "cat") and "--ray" not in words


@pytest.fixture
def folder(tmp_path):
    write_files(tmp_path)
    return tmp_path


@pytest.mark.parametrize("page", [pytest.param(page, marks=MARKS.get(page, ())) for page in pages_with("python")])
def test_python_blocks_run(page, folder):
    runnable = [block for block in blocks(page, "python") if "augment_dataset" not in block]  # that one needs Ray
    code = "\n".join([BEFORE.get(page, ""), *runnable])
    if page == "export.md":
        subprocess.run([*COMMAND, *commands(page)[0][1:]], cwd=folder, check=True)
    with ExitStack() as stack:
        if ADDRESS.search(code):
            code = ADDRESS.sub(stack.enter_context(server("pointwolf-modelnet40")), code)
        (folder / "page.py").write_text(code, encoding="utf-8")
        subprocess.run([sys.executable, "page.py"], cwd=folder, check=True)


def test_the_seed_function_for_plain_runtimes_is_ours():
    names = {"np": np}
    exec(re.search(r"def seeds.*?\n\n", blocks("export.md", "python")[0], re.DOTALL)[0], names)
    for seed in (7, -1, 2**63 - 1):
        assert names["seeds"](seed, 3).tolist() == pm.seeds(seed, 3).tolist()


@pytest.mark.parametrize("page", pages_with("sh"))
def test_commands_have_the_options_that_are_shown(page):
    known = typer.main.get_command(app).commands
    for program, *words in commands(page):
        if program == "pointmorph":
            assert not known[words[0]].make_context(words[0], words[1:]).args


def prepare(page, folder):
    """Makes what the page's commands take for granted."""
    for run in RUNS.get(page, ()):
        pm.train(folder / run, data="shapes", model="pointnet-small", points=32, epochs=1, quiet=True)
    if page == "operators.md":
        (folder / "taper.py").write_text(blocks(page, "python")[-1], encoding="utf-8")
    if page in ("README.md", "serving.md"):
        shutil.copy(ROOT / "tests/stored/graph-v1.onnx", folder / "wolf.onnx")
        (folder / "models").mkdir()


@LONG
@pytest.mark.parametrize("page", [page for page in PAGES if any(map(is_runnable, commands(page)))])
def test_shell_blocks_run(page, folder):
    """Training is cut short, servers take a free port, and `curl` goes to one that has every preset."""
    prepare(page, folder)
    lines = list(filter(is_runnable, commands(page)))
    with ExitStack() as stack:
        address = stack.enter_context(server()) if any(words[0] == "curl" for words in lines) else ""
        for program, *words in lines:
            if (program, words[0]) == ("pointmorph", "serve"):
                with server(*words[1:], cwd=folder) as own:
                    assert own.startswith("127.0.0.1:")
                continue
            start = {"pointmorph": COMMAND, "python": [sys.executable], "curl": ["curl", "--fail", "--noproxy", "*"]}
            words = [ADDRESS.sub(address, word) for word in words] + SHORTENED.get(words[0], [])
            subprocess.run([*start.get(program, [program]), *words], cwd=folder, check=True)


def test_the_custom_operator_example_runs(tmp_path):
    script = ROOT / "examples" / "custom_operator.py"
    printed = subprocess.run([sys.executable, script], cwd=tmp_path, check=True, capture_output=True, text=True).stdout
    assert float(printed.split()[-1]) < 1e-5


def test_the_gallery_shows_every_operator(tmp_path):
    public = [getattr(pm, name) for name in pm.__all__ if name != "Operator"]
    operators = {kind for kind in public if inspect.isclass(kind) and issubclass(kind, pm.Operator)}
    assert {type(operator) for operator in gallery.examples().values()} == operators
    gallery.draw(tmp_path / "gallery.png")
    with Image.open(tmp_path / "gallery.png") as drawn, Image.open(gallery.PICTURE) as shown:
        assert shown.text["Panels"] == drawn.text["Panels"], "run docs/gallery.py"


@pytest.mark.parametrize("page", PAGES)
def test_links_resolve(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", PAGES[page].read_text(encoding="utf-8"))
    assert [target for target in targets if not (PAGES[page].parent / target).exists()] == []
