"""The progress bars, which only a terminal shows."""

import os
import re
import subprocess
from contextlib import suppress

import pytest

from tests.processes import COMMAND
from tests.trees import make_tree

pty = pytest.importorskip("pty")
HIDE_CURSOR, SHOW_CURSOR, ERASE_LINE = "\x1b[?25l", "\x1b[?25h", "\x1b[2K"


def on_a_terminal(*args):
    """All that a command writes to a terminal, less its colours."""
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    with subprocess.Popen([*COMMAND, *map(str, args)], stdout=theirs, stderr=theirs, env=environment) as process:
        os.close(theirs)
        written = b""
        with suppress(OSError):  # on Linux, a terminal's end is an error
            while chunk := os.read(ours, 4096):
                written += chunk
    os.close(ours)
    assert process.returncode == 0, written
    return re.sub(r"\x1b\[[\d;]*m", "", written.decode())


def assert_bar_is_cleared(shown, last_words):
    assert shown.rindex(HIDE_CURSOR) < shown.rindex(SHOW_CURSOR) < shown.rindex(ERASE_LINE) < shown.rindex(last_words)


def test_a_bulk_run_counts_its_files(tmp_path):
    tree = make_tree(tmp_path / "in")
    shown = on_a_terminal("augment", tree, tmp_path / "out", "--pipeline", "conventional", "--workers", 2)
    assert re.search(r"Augmenting .* 100% .* 6/6", shown) and "0/6" in shown
    assert_bar_is_cleared(shown, "Wrote 6 files")


@pytest.mark.slow
def test_training_prints_its_epochs_above_the_bar(tmp_path):
    settings = "--data", "shapes", "--model", "pointnet-small", "--points", 32, "--epochs", 2, "--method", "adapc"
    shown = on_a_terminal("train", *settings, "--out", tmp_path / "run")
    search, training = shown.split("Training afresh")
    assert re.search(r"Searching .* \d+%", search) and "Training" not in search
    assert re.search(r"Training .* \d+%", training) and f"{ERASE_LINE}epoch 1/2" in training
    assert_bar_is_cleared(shown, '{"epoch"')
