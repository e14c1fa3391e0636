"""One task, as any worker does it."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from ..engine.files.augment import Options, augment_file
from ..engine.files.errors import NotACloudError
from ..engine.files.transform import PortableTransform
from ..engine.seeding import file_seed
from .plan import Task

_MANY_USES = (".txt", ".csv", ".tsv", ".asc")


class Outcome(NamedTuple):
    dropped: int = 0  # invalid points
    failure: str = ""
    is_cloud: bool = True


@dataclass(frozen=True)
class Job:
    """What all tasks of a run share. It can be pickled. `threads` may compress HDF5."""

    transform: PortableTransform
    seed: int
    options: Options
    threads: int | None = None

    def in_worker(self, threads: int, device: str = "cpu") -> "Job":
        return replace(self, transform=self.transform.in_worker(device), threads=threads)

    def do(self, task: Task, overwrite: bool) -> Outcome:
        """Never raises for a fault in one file, so that the others go on."""
        seed = file_seed(self.seed, task.name, task.copy)
        try:
            summary = augment_file(
                self.transform,
                task.source,
                task.target,
                seed=seed,
                options=self.options,
                overwrite=overwrite,
                threads=self.threads,
            )
        except Exception as error:
            if isinstance(error, NotACloudError) and task.source.suffix.lower() in _MANY_USES:
                return Outcome(is_cloud=False)
            cause = str(error) if isinstance(error, ValueError | OSError) else f"{type(error).__name__}: {error}"
            return Outcome(failure=cause if cause.startswith(str(task.source)) else f"{task.source}: {cause}")
        return Outcome(summary.dropped)


def died(task: Task) -> Outcome:
    return Outcome(failure=f"{task.source}: the worker process died on it, perhaps for lack of memory")
