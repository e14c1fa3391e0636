"""The one training loop: a model, its optimizer and a method, an epoch at a time."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..engine.cloud import Cloud
from ..engine.seeding import seeds
from .backbones import make_backbone
from .config import Config
from .data.dataset import Array
from .data.residency import upload
from .data.task import Task, as_cloud, part_count
from .distributed import average, broadcast, world
from .methods import METHODS, make_objective
from .metrics import measure
from .objective import Network
from .optimizers import learning_rate, make_optimizer, set_learning_rate
from .replay import Replayer, recorder_for
from .state import in_group, load_optimizer_tensors, optimizer_tensors

_POINTS_AT_ONCE = 2**17  # in one call of a method's `prepare`


class Trainer:
    """All that is random in an epoch follows from (seed, epoch), so resuming needs no generator's state."""

    def __init__(self, config: Config, task: Task, device: torch.device, model: nn.Module | None = None) -> None:
        self.config, self.task, self.device = config, task, device
        self.rank, self.processes = world()
        if config.batch_size % self.processes or config.batch_size < 2 * self.processes:
            raise ValueError(
                f"batch_size={config.batch_size} must divide among {self.processes} processes, with 2 or more each"
            )
        if config.model == "custom" and model is None:
            raise ValueError("this run trains a module of your own: pass it as `model`")
        torch.manual_seed(config.seed)
        parts = part_count(task.class_parts)
        self.model = (make_backbone(config.model, len(task.classes), parts) if model is None else model).to(device)
        self.network, self.objective = Network(self.model), make_objective(config)
        self.weights = list(self.network.weights().values())
        broadcast(list(self.model.state_dict().values()))  # each process may have made its own
        recorder = recorder_for(device) if config.replay else None
        self.replayer = None if recorder is None else Replayer(recorder)
        self.optimizer = make_optimizer(config, self.weights, capturable=recorder is not None)
        self.holdout = None if task.holdout is None else task.mismatched(task.holdout)
        self.method = METHODS[config.method](config, task, self.model, self.optimizer)
        self.method.pipeline.to(device)
        if len(self.begin_epoch(0)[0]) < 2 * self.processes:
            raise ValueError(f"{len(task.train)} training shapes are too few to fill a batch")

    def batches(self, rows: Array, epoch_seed: int) -> Iterator[tuple[Cloud, Cloud, Tensor]]:
        """This process's share of each full batch of `rows`: the clouds, the prepared clouds, and their seeds."""
        size = min(self.config.batch_size, len(rows)) // self.processes
        rows = rows[: len(rows) - len(rows) % (size * self.processes)][self.rank :: self.processes]
        row_seeds = upload(seeds(epoch_seed, len(self.task.train))[rows], self.device)
        stride = size * max(1, _POINTS_AT_ONCE // (size * self.config.points))
        for first in range(0, len(rows), stride):
            clean = as_cloud(self.task.train, rows[first : first + stride], self.device)
            some_seeds = row_seeds[first : first + stride]
            pieces = [_pieces(cloud, size) for cloud in (clean, self.method.prepare(clean, some_seeds))]
            yield from zip(*pieces, some_seeds.split(size), strict=True)

    def step(self, clean: Cloud, prepared: Cloud, seeds: Tensor) -> Tensor:
        """One update of the model. Returns its loss."""
        if self.replayer is None:
            loss = self._local_step(clean, prepared, seeds)
        elif self.method.replayable:
            loss = self.replayer(self._local_step, clean, prepared, seeds)
        else:
            self.replayer.forget()
            loss = self._local_step(clean, prepared, seeds)
        if self.processes > 1:
            average([weight.grad for weight in self.weights if weight.grad is not None])
            self.optimizer.step()
        return loss

    def _local_step(self, clean: Cloud, prepared: Cloud, seeds: Tensor) -> Tensor:
        """As much of a step as needs no other process, so that each may replay it or not by itself."""
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.config.amp, cache_enabled=False):
            loss = self.objective(self.network, clean, self.method.augment(prepared, seeds))
        self.optimizer.zero_grad()
        loss.backward()
        if self.processes == 1:
            self.optimizer.step()
        return loss.detach()

    def begin_epoch(self, epoch: int) -> tuple[Array, int]:
        """Sets the epoch up. Returns its rows in order, and its seed."""
        rng = np.random.default_rng([self.config.seed, epoch])
        epoch_seed = int(rng.integers(2**62))
        torch.manual_seed(epoch_seed + self.rank)
        set_learning_rate(self.optimizer, learning_rate(self.config, epoch))
        self.network.train()
        return rng.permutation(self.method.begin_epoch(epoch, rng)), epoch_seed

    def run_epoch(self, epoch: int, progress: Callable[[float], None]) -> dict[str, Any]:
        """Trains epoch `epoch`, counted from 0, and returns its record.

        Raises:
            FloatingPointError: if the loss or a weight is no longer finite.
        """
        rows, epoch_seed = self.begin_epoch(epoch)
        total, steps = torch.zeros((), device=self.device), 0
        for steps, batch in enumerate(self.batches(rows, epoch_seed), 1):
            total += self.step(*batch)
            if self.device.type == "cpu" and self.processes == 1 and not total.isfinite():  # elsewhere, looking stalls
                break
            progress(epoch + min(1, steps * self.config.batch_size / len(rows)))
        average([total, *(buffer for buffer in self.model.buffers() if buffer.is_floating_point())])
        tensors = [total, *self.model.state_dict().values(), *self.method.pipeline.state_dict().values()]
        if not all(tensor.isfinite().all() for tensor in tensors):
            raise FloatingPointError(
                f"the loss or a weight is not finite in epoch {epoch + 1}; try a lower learning_rate"
            )
        record: dict[str, Any] = {"epoch": epoch + 1, "loss": total.item() / steps}
        record["learning_rate"] = learning_rate(self.config, epoch)
        if self.holdout is not None:
            parts, size = self.task.class_parts, self.config.batch_size
            record["holdout"] = measure(self.network, self.holdout, parts, size, self.device)
        return record | self.method.report()

    def result(self) -> dict[str, dict[str, Tensor]]:
        """The tensors that a finished run is used through."""
        return {"model": self.model.state_dict(), "pipeline": self.method.pipeline.state_dict()}

    def state(self) -> dict[str, dict[str, Tensor]]:
        return self.result() | {"optimizer": optimizer_tensors(self.optimizer), "method": self.method.state_dict()}

    def load_state(self, tensors: dict[str, Tensor]) -> None:
        if self.replayer is not None:
            self.replayer.forget()  # the optimizer gets new tensors
        self.model.load_state_dict(in_group(tensors, "model"))
        self.method.pipeline.load_state_dict(in_group(tensors, "pipeline"))
        load_optimizer_tensors(self.optimizer, in_group(tensors, "optimizer"))
        self.method.load_state_dict(in_group(tensors, "method"))


def _pieces(cloud: Cloud, size: int) -> Iterator[Cloud]:
    count = len(cloud.points) // size
    return map(
        Cloud._make, zip(*([None] * count if field is None else field.split(size) for field in cloud), strict=True)
    )
