"""How programs are compiled, given their arguments, and launched."""

import inspect
from collections.abc import Callable
from typing import Any, TypeAlias

import torch
import triton
import triton.language as tl
from torch import Tensor

# The compiler evaluates annotations, and accepts only its own types.
Pointer: TypeAlias = tl.tensor
Block: TypeAlias = tl.tensor  # a scalar, or one value for each lane
Vector: TypeAlias = tl.tuple  # mostly of three blocks

TILE = 1024
"""The points that one program takes at a time from a cloud that it cannot hold."""

MOST_PARTS = 512
"""The most programs that share a reduction over one cloud."""

MOST_POINTS = 2**31 - 2 * MOST_PARTS * TILE
"""In one cloud. Its indices have 32 bits, and a loop's last stride must not wrap them round."""

MOST_PROGRAMS = 2**30
"""In one launch. Grids have one axis, since CUDA limits the others to 65,535."""


def inline(function: Callable[..., Any]) -> Any:
    """A function that programs call."""
    return triton.jit(function)


class Kernel:
    """A program, whose first argument is the number of programs in earlier launches: see `program_number`."""

    def __init__(self, function: Callable[..., None], contract: bool) -> None:
        # Triton would compile again for each size that is 1 or a multiple of 16, and each pointer's alignment.
        parameters = inspect.signature(function).parameters.values()
        varying = [parameter.name for parameter in parameters if parameter.annotation is not tl.constexpr]
        self.function = triton.jit(function, do_not_specialize=varying)
        self.options = {"enable_fp_fusion": contract, "enable_reflect_ftz": contract}

    def __call__(self, programs: int, first: Tensor, *args: Any, warps: int = 4) -> None:
        """Runs `programs` programs on the current stream of the device that holds `first`."""
        with torch.cuda.device(first.get_device()):
            for base in range(0, programs, MOST_PROGRAMS):
                self.launch(min(MOST_PROGRAMS, programs - base), (base, first, *args), warps)

    def launch(self, programs: int, args: tuple[Any, ...], warps: int) -> None:
        self.function.run(*args, grid=(programs,), warmup=False, num_warps=warps, **self.options)


def kernel(*, contract: bool = False) -> Callable[[Callable[..., None]], Kernel]:
    """Makes a `Kernel`. Each operation rounds by itself, as in torch, unless `contract` allows fused multiply-adds."""
    return lambda function: Kernel(function, contract)


@inline
def program_number(base: Block) -> Block:
    """In 64 bits, so that every offset that is derived from it is too."""
    return tl.program_id(0).to(tl.int64) + base


@inline
def tile_of(base: Block, count: Block, BLOCK: tl.constexpr) -> tuple[Block, Block]:
    """This program's cloud and the rows of its points, when each cloud is cut into tiles of BLOCK."""
    program, tiles = program_number(base), (count + (BLOCK - 1)) // BLOCK
    return program // tiles, (program % tiles).to(tl.int32) * BLOCK + tl.arange(0, BLOCK)


def tiles(count: int, block: int) -> int:
    return -(-count // block)


def parts_of(count: int) -> int:
    """How many programs share a reduction over a cloud. It does not depend on the batch, so neither do sums."""
    return min(tiles(count, TILE), MOST_PARTS)


def block_for(count: int) -> int:
    """The smallest block that holds `count` points. There are few sizes, as each is compiled anew."""
    return max(256, 1 << (count - 1).bit_length())


def sizes_of(vectors: Tensor) -> tuple[int, int]:
    """B and N."""
    rows, count, width = vectors.shape
    if width != 3 or not 0 < count <= MOST_POINTS:
        raise ValueError(f"expected shape [B, N, 3] with N from 1 to {MOST_POINTS:,}, got {list(vectors.shape)}")
    return rows, count


def fitted(values: Tensor, *shape: int) -> Tensor:
    """`values` broadcast to `shape`, without a copy. Programs check no bounds, so this must."""
    try:
        return values if values.shape == shape else values.expand(shape)
    except RuntimeError:
        raise ValueError(f"parameters of shape {list(values.shape)} do not fit {list(shape)}") from None


def cycled(chosen: Tensor, count: int) -> Tensor:
    """`chosen`, begun again along its last axis until that is `count` long."""
    size = chosen.size(-1)
    return chosen if size == count else chosen.index_select(-1, torch.arange(count, device=chosen.device) % size)
