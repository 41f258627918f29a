"""Where shards run: in this process, or on Dask through Prefect's task runner."""

import logging
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import torch
from prefect import Task

from uncloak.models.hardware import gpu_or_cpu
from uncloak.tasks.servers.environment import LOOPBACK
from uncloak.tasks.servers.process import tune_garbage_collector
from uncloak.warehouse.errors import UncloakError, first_line

if TYPE_CHECKING:
    from prefect_dask import DaskTaskRunner

log = logging.getLogger(__name__)

PATIENCE_SECONDS = 300
"""How long a cluster may be without a worker."""

R = TypeVar("R")
Calls = Iterable[dict[str, Any]]


class Workers(Protocol):
    """Whatever runs a task on each shard."""

    @property
    def slots(self) -> int:
        """How many tasks are kept in flight."""

    def run(self, task: Task[..., R], calls: Calls) -> Iterator[R]:
        """Yield results as they come. The next parameters are drawn from `calls` only when a slot is free."""


class ThisProcess:
    """Workers that are the flow's own process."""

    slots = 1

    def run(self, task: Task[..., R], calls: Calls) -> Iterator[R]:
        """Call the task's function, one shard after another."""
        return (task.fn(**parameters) for parameters in calls)


class Cluster:
    """Workers on a Dask cluster."""

    def __init__(self, runner: "DaskTaskRunner") -> None:
        self._runner = runner

    @property
    def slots(self) -> int:
        """Two tasks for each worker, so that its next shard is there when it finishes one."""
        return 2 * max(1, len(self._runner.client.nthreads()))

    def run(self, task: Task[..., R], calls: Calls) -> Iterator[R]:
        """Submit the tasks as slots come free, and yield their results as they come."""
        finished: SimpleQueue[Any] = SimpleQueue()
        flying = {}
        for parameters in calls:
            future = self._runner.submit(task, parameters)
            flying[future.wrapped_future] = future
            future.wrapped_future.add_done_callback(finished.put)
            while len(flying) >= self.slots:
                yield _result(flying.pop(self._next(finished)))
        while flying:
            yield _result(flying.pop(self._next(finished)))

    def _next(self, finished: SimpleQueue[Any]) -> Any:
        while True:
            with suppress(Empty):
                return finished.get(timeout=PATIENCE_SECONDS)
            if not self._runner.client.nthreads():
                raise UncloakError("The Dask scheduler has no workers.")


def _result(future: Any) -> Any:
    from distributed import KilledWorker

    try:
        return future.result()
    except KilledWorker as error:
        raise UncloakError("Several Dask workers died on the same shard. Do they have enough memory?") from error


@contextmanager
def workers(dask: str | None) -> Iterator[Workers]:
    """The workers that `dask` names: a scheduler's address or a local number. None and 0 mean this process."""
    if not dask or (dask.isdecimal() and not int(dask)):
        yield ThisProcess()
        return
    from prefect_dask import DaskTaskRunner

    runner = DaskTaskRunner(cluster_kwargs=_local(int(dask))) if dask.isdecimal() else DaskTaskRunner(address=dask)
    with runner:
        try:
            log.info("Dask workers: %d", len(runner.client.nthreads()))
        except (OSError, ValueError) as error:
            raise UncloakError(
                f"UNCLOAK_DASK={dask!r} is not a number of workers or a scheduler that answers: {first_line(error)}"
            ) from error
        yield Cluster(runner)


def _local(count: int) -> dict[str, Any]:
    from dask.system import CPU_COUNT

    return {
        "n_workers": count,
        "threads_per_worker": max(1, CPU_COUNT // count),
        "processes": True,
        "host": LOOPBACK,
        "dashboard_address": f"{LOOPBACK}:0",  # The default is every interface.
        "scheduler_kwargs": {"dashboard": False},  # It would answer to any Host and Origin.
        "memory_limit": 0,  # Dask would take a model for a leak, and pause its worker.
        "silence_logs": logging.CRITICAL,
    }


def claim_device(device: str) -> str:
    """On a Dask worker, give PyTorch the worker's threads, and a numbered worker the GPU of its number."""
    if "distributed" not in sys.modules:
        return device
    from distributed import get_worker

    try:
        worker = get_worker()
    except ValueError:
        return device
    tune_garbage_collector()
    torch.set_num_threads(worker.state.nthreads)
    if device in ("auto", "cuda") and str(worker.name).isdecimal() and torch.cuda.is_available():
        gpu = f"cuda:{int(str(worker.name)) % torch.cuda.device_count()}"
        return gpu_or_cpu(gpu) if device == "auto" else gpu
    return device
