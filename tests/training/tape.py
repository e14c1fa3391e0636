"""A stand-in for a CUDA graph that runs on the CPU, and goes wrong in the same ways.

Recording changes no tensor and draws nothing. A replay runs none of the step's Python: it repeats the recorded
operations on the very tensors, and with the very numbers, that they had.
"""

from contextlib import nullcontext

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only


class _Tape(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.operations, self.before, self.made = [], {}, set()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        for tensor in tensors((args, kwargs)):
            if (address := memory(tensor)) not in self.made and address not in self.before:
                self.before[address] = tensor.untyped_storage(), tensor.untyped_storage().clone()
        result = func(*args, **(kwargs or {}))
        self.made |= {memory(tensor) for tensor in tensors(result)}
        if func.namespace == "aten" and not func.is_view and torch.Tag.inplace_view not in func.tags:
            self.operations.append((func, *tree_map_only(torch.Tensor, torch.detach, (args, kwargs or {}, result))))
        return result

    @torch.no_grad()
    def replay(self):
        for func, args, kwargs, result in self.operations:
            for fixed, fresh in zip(tree_leaves(result), tree_leaves(func(*args, **kwargs)), strict=True):
                if torch.is_tensor(fixed) and memory(fixed) != memory(fresh):
                    fixed.copy_(fresh)


def tensors(values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor)]


def memory(tensor):
    return tensor.untyped_storage().data_ptr()


class TapeRecorder:
    aside = nullcontext

    def __init__(self):
        self.recordings = self.replays = 0

    def record(self, work):
        tape = _Tape()
        try:
            with torch.random.fork_rng([]), tape:
                result = work()
        finally:
            for storage, contents in tape.before.values():
                storage.copy_(contents)
        self.recordings += 1

        def replay():
            self.replays += 1
            tape.replay()

        return replay, result
