"""Kernels under autograd: a kernel's adjoint gives plain gradients, and the definition gives all else."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor


class Forms(NamedTuple):
    """One primitive's kernel and adjoint, both as functions of tensors, and its definition."""

    kernel: Callable[..., Any]
    adjoint: Callable[..., Any]  # gives None where it cannot serve
    definition: Callable[..., Any]


def can_be_saved(args: tuple[Any, ...]) -> bool:
    """Autograd cannot keep a tensor that was made in inference mode. The definitions keep only copies of points."""
    return not args[0].is_inference()


class Differentiated(torch.autograd.Function):
    """`forms.kernel(*args)`, as a step of autograd's graph."""

    @staticmethod
    def forward(ctx: Any, forms: Forms, *args: Any) -> Any:
        ctx.forms, ctx.options = forms, [None if isinstance(arg, Tensor) else arg for arg in args]
        ctx.save_for_backward(*[arg if isinstance(arg, Tensor) else None for arg in args])
        ctx.set_materialize_grads(False)
        return forms.kernel(*args)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> Any:
        args = [
            option if saved is None else saved for saved, option in zip(ctx.saved_tensors, ctx.options, strict=True)
        ]
        wanted = ctx.needs_input_grad[1:]
        found: Sequence[Tensor | None] | None = None
        if all(grad is None for grad in grads):
            found = ()
        elif not torch.is_grad_enabled():  # which it is for a gradient of this gradient
            found = ctx.forms.adjoint(wanted, *grads, *args)
        if found is None:
            found = _by_definition(ctx.forms.definition, wanted, grads, args)
        return None, *[found[place] if wants and place < len(found) else None for place, wants in enumerate(wanted)]


def _by_definition(definition: Callable[..., Any], wanted: Any, grads: Any, args: list[Any]) -> list[Tensor | None]:
    deeper = torch.is_grad_enabled()
    with torch.enable_grad():
        # Views, or a gradient would also count the way from one argument to another that was made from it.
        args = [arg.view_as(arg) if wants else arg for arg, wants in zip(args, wanted, strict=True)]
        results = definition(*args)
    pairs = zip(results if type(results) is tuple else [results], grads, strict=True)
    used = [(result, grad) for result, grad in pairs if grad is not None and result.requires_grad]
    if not used:
        return []
    inputs = [arg for arg, wants in zip(args, wanted, strict=True) if wants]
    outputs, grads = zip(*used, strict=True)
    found = iter(torch.autograd.grad(outputs, inputs, grads, create_graph=deeper, allow_unused=True))
    return [next(found) if wants else None for wants in wanted]
