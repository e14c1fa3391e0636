"""The command line as a user runs it."""

import subprocess
import sys
from contextlib import contextmanager

COMMAND = [sys.executable, "-m", "pointmorph"]


def run(*args, **options):
    return subprocess.run([*COMMAND, *map(str, args)], capture_output=True, text=True, timeout=600, **options)


@contextmanager
def server(*args, python_options=(), **options):
    """Yields the host and port of a real server process."""
    command = [sys.executable, *python_options, *COMMAND[1:], "serve", *map(str, args), "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process.stdout.readline().split("http://")[1].strip()
        finally:
            process.terminate()
