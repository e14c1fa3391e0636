"""Reads damaged files under a cap on memory: `python -m tests.fuzz ROUNDS [SEED]`.

Each must give a scan that can be written back, or a ValueError that names the file. It runs as a process of
its own, since a cap cannot be lifted and a fault in native code may end the process.
"""

import random
import re
import resource
import sys
import tempfile
import traceback
import warnings
from pathlib import Path

import pointmorph as pm
from tests.scans import examples

_CAP = 2**29
_NUMBERS = [b"0", b"-1", b"255", b"256", b"99999999", b"4294967295", b"9" * 30, b"1e999", b"nan", b"", b"1.5"]
_BYTES = [
    b"\0",
    b"\n",
    b" ",
    b"\xff",
    b"\xff\xff\xff\x7f",
    b"\xff" * 8,
    b"\0" * 4,
    b'"',
    b"/",
    b"#",
    b",",
    b"\r",
    b"\\",
]


def damaged(data, rng):
    for _ in range(rng.choice([1, 1, 1, 2, 4])):
        place, lines = rng.randrange(len(data) + 1), data.split(b"\n")
        match rng.randrange(6):
            case 0:
                data = data[:place]
            case 1:
                data = data[:place] + rng.randbytes(1) + data[place + 1 :]
            case 2:
                piece = rng.choice(_BYTES)
                data = data[:place] + piece + data[place + rng.choice([0, len(piece), len(piece)]) :]
            case 3 if numbers := list(re.finditer(rb"\d+", data)):
                number = rng.choice(numbers)
                data = data[: number.start()] + rng.choice(_NUMBERS) + data[number.end() :]
            case 4:
                del lines[rng.randrange(len(lines))]
                data = b"\n".join(lines)
            case _:
                lines.insert(rng.randrange(len(lines)), rng.choice(lines))
                data = b"\n".join(lines)
    return data


def fault(path):
    """What went wrong with this file, if anything did."""
    try:
        pm.write(path.with_stem("out"), pm.read(path), overwrite=True)
        pm.read(path, sample=5)
    except ValueError as error:
        return None if str(error).startswith(str(path.parent)) else traceback.format_exc(-3)
    except BaseException:  # a panic in Rust is no Exception
        return traceback.format_exc(-3)
    return None


def main(rounds, seed=0):
    with tempfile.TemporaryDirectory() as name:
        folder, faults = Path(name), {}
        files = examples(folder)
        for name, data in files.items():  # loads every library, and starts its threads, before the cap is set
            (folder / name).write_bytes(data)
            assert fault(folder / name) is None
        used = int(re.search(r"VmData:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024
        resource.setrlimit(resource.RLIMIT_DATA, (used + _CAP, used + _CAP))
        warnings.simplefilter("error")
        for name, data in files.items():
            for number in range(rounds):
                (folder / name).write_bytes(damaged(data, random.Random(f"{seed} {name} {number}")))
                if found := fault(folder / name):
                    faults.setdefault(found.rstrip().rpartition("\n")[0], f"{name}, round {number}:\n{found}")
    sys.exit("\n".join(faults.values()) or None)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
