"""Kernels under autograd: a kernel's adjoint gives plain gradients, and the definition gives all else."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..kernels import adjoints

LINEAR = {adjoints.scale_shift, adjoints.linear, adjoints.take}
"""The adjoints whose gradient of the first argument does not depend on that argument's values."""


class Forms(NamedTuple):
    """One primitive's kernel and adjoint, both as functions of tensors, and its definition."""

    kernel: Callable[..., Any]
    adjoint: Callable[..., Any]  # gives None where it cannot serve
    definition: Callable[..., Any]
    linear: bool


def can_be_saved(args: tuple[Any, ...]) -> bool:
    """Autograd cannot keep a tensor that is made in inference mode. The definitions mostly keep copies."""
    return not (
        torch.is_inference_mode_enabled() or any(isinstance(arg, Tensor) and arg.is_inference() for arg in args)
    )


def differentiated(forms: Forms, args: tuple[Any, ...]) -> Any:
    """`forms.kernel(*args)`, as a step of autograd's graph.

    A caller may overwrite its points and normals, as `rows[..., :3] = operator(rows[..., :3])` does, so the
    backward pass gets copies, unless it has no use for their values.
    """
    shape_only = forms.linear and not any(isinstance(arg, Tensor) and arg.requires_grad for arg in args[1:])
    if not shape_only:
        args = tuple(_copied(arg) if isinstance(arg, Tensor) and arg.shape == args[0].shape else arg for arg in args)
    return _Differentiated.apply(forms, shape_only, *args)


def _copied(vectors: Tensor) -> Tensor:
    return vectors.clone(memory_format=torch.contiguous_format)


class _Differentiated(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, forms: Forms, shape_only: bool, *args: Any) -> Any:
        ctx.forms, ctx.options = forms, [None if isinstance(arg, Tensor) else arg for arg in args]
        first = args[0].data if shape_only else args[0]  # autograd does not mind a change to `data`
        ctx.save_for_backward(first, *[arg if isinstance(arg, Tensor) else None for arg in args[1:]])
        ctx.set_materialize_grads(False)
        return forms.kernel(*args)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> Any:
        args = [
            option if saved is None else saved for saved, option in zip(ctx.saved_tensors, ctx.options, strict=True)
        ]
        wanted = ctx.needs_input_grad[2:]
        found: Sequence[Tensor | None] | None = None
        if all(grad is None for grad in grads):
            found = ()
        elif not torch.is_grad_enabled():  # which it is for a gradient of this gradient
            found = ctx.forms.adjoint(wanted, *grads, *args)
        if found is None:
            found = _by_definition(ctx.forms.definition, wanted, grads, args)
        found = [found[place] if wants and place < len(found) else None for place, wants in enumerate(wanted)]
        return None, None, *found


def _as_input(arg: Tensor) -> Tensor:
    """A view, or a gradient would also count the way from one argument to another that was made from it."""
    return arg.view_as(arg) if arg.requires_grad else arg.detach().requires_grad_()


def _by_definition(definition: Callable[..., Any], wanted: Any, grads: Any, args: list[Any]) -> list[Tensor | None]:
    deeper = torch.is_grad_enabled()
    with torch.inference_mode(False), torch.enable_grad():
        args = [_as_input(arg) if wants else arg for arg, wants in zip(args, wanted, strict=True)]
        results = definition(*args)
    pairs = zip(results if type(results) is tuple else [results], grads, strict=True)
    used = [(result, grad) for result, grad in pairs if grad is not None and result.requires_grad]
    if not used:
        return []
    inputs = [arg for arg, wants in zip(args, wanted, strict=True) if wants]
    outputs, grads = zip(*used, strict=True)
    found = iter(torch.autograd.grad(outputs, inputs, grads, create_graph=deeper, allow_unused=True))
    return [next(found) if wants else None for wants in wanted]
