"""Every program, compiled for real GPUs through Triton's own argument binding, and what its PTX shows."""

import functools
import importlib
import re
import subprocess
from types import SimpleNamespace

import pytest
import triton
from triton.backends.compiler import GPUTarget

from pointmorph.engine import triton_kernels
from pointmorph.engine.triton_kernels.runtime import Kernel
from tests.kernel_cases import CALLS

EXACT = "between choice distances farthest_points heights integers linear neighbours scale_shift uniform within"
pytestmark = pytest.mark.parametrize("capability", [80, 90])


@functools.cache
def compiled(name, capability):
    """The programs that the table's calls of a kernel would launch. Nothing runs."""
    programs = {}

    def compile_only(kernel, count, args, warps):
        program = kernel.function.run(*args, grid=(count,), warmup=True, num_warps=warps, **kernel.options)
        programs[program.hash] = program
        for parameter, arg in zip(kernel.function.params, args, strict=True):
            if type(arg) in (int, float):  # otherwise its width would follow its value
                assert parameter.is_constexpr or parameter.annotation_type, parameter.name

    driver = SimpleNamespace(
        get_current_device=lambda: capability,
        get_current_stream=lambda _: 0,
        get_current_target=lambda: GPUTarget("cuda", capability, 32),
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(triton.runtime.driver, "_active", driver)
        patch.setattr(Kernel, "launch", compile_only)
        for call in CALLS:
            if call.name == name:
                call.fused()
    assert programs
    return list(programs.values())


def instructions(program):
    return set(re.findall(r"^\s+(?:@!?%p\d+\s+)?([a-z][\w.]+)\s", program.asm["ptx"], re.MULTILINE))


def matching(program, pattern):
    return sorted(name for name in instructions(program) if re.search(pattern, name))


@pytest.mark.parametrize("name", sorted(triton_kernels.KERNELS))
def test_compiles_within_a_gpus_means(name, capability, tmp_path):
    for program in compiled(name, capability):
        assert f".target sm_{capability}" in program.asm["ptx"]
        (tmp_path / "cubin").write_bytes(program.asm["cubin"])
        command = [triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", tmp_path / "cubin"]
        usage = subprocess.run(command, check=True, capture_output=True, text=True).stdout
        registers, stack = map(int, re.search(r"REG:(\d+) STACK:(\d+)", usage).groups())
        assert registers * 32 * program.metadata.num_warps <= 2**16
        assert program.metadata.shared <= 48 * 1024
        assert stack <= 256, f"{program.name} spills more than a few registers"
        assert matching(program, "mma|tf32|f16") == []


@pytest.mark.parametrize("name", [*EXACT.split(), "unit_sphere"])
def test_exact_kernels_round_each_operation_by_itself(name, capability):
    for program in compiled(name, capability):
        assert matching(program, r"^fma|^mad.*\.f|approx|div\.full|ftz") == [], program.name


def test_that_search_finds_what_the_blend_is_allowed(capability):
    program = compiled("blend", capability)[0]
    assert matching(program, "^fma") and matching(program, "approx")


@pytest.mark.parametrize("name", ["directions", "normal", "normal_between", "rotation"])
def test_no_angle_goes_through_the_approximate_units(name, capability):
    for program in compiled(name, capability):
        assert matching(program, r"^(sin|cos|lg2)\.") == []


def test_the_table_reaches_every_program(capability):
    modules = {importlib.import_module(triton_kernels.load(name).__module__) for name in triton_kernels.KERNELS}
    written = {name for module in modules for name, value in vars(module).items() if isinstance(value, Kernel)}
    assert {program.name for name in triton_kernels.KERNELS for program in compiled(name, capability)} == written
