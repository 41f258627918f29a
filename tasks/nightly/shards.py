"""The work that needs a model. It runs the same in the flow's own process and on a Dask worker.

A shard is a Parquet file of posts in the warehouse's scratch folder, so no text passes through Prefect or Dask.
PyTorch is imported late: a night with nothing new never needs it, nor does a flow that has workers.
"""

import gc
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow.parquet as pq

from uncloak.tasks.nightly.workers import claim_device
from uncloak.tasks.step import step
from uncloak.warehouse.errors import UncloakError, first_line

if TYPE_CHECKING:
    from uncloak.tasks.predictor import Predictor


@dataclass(frozen=True)
class Model:
    """All that a process needs to load one."""

    folder: Path
    device: str
    precision: str
    fast_tier: bool


_READ = ("text", "bio")
_loaded: dict[Model, "Predictor"] = {}
_busy = threading.Lock()


@step
def score_shard(model: Model, shard: Path) -> Path:
    """Write the shard's posts to a file beside it, with verdicts in place of their texts."""
    posts = pq.read_table(shard)
    with _predictor(model) as predictor:
        verdicts = predictor.verdicts(*(posts[name].to_pylist() for name in _READ if name in posts.column_names))
    for name in set(posts.column_names) - set(_READ):
        verdicts = verdicts.append_column(name, posts[name])
    scored = shard.with_suffix(f".{uuid.uuid4().hex}")  # A worker that was given up for dead may be writing too.
    pq.write_table(verdicts, scored)
    return scored


@step
def audit_shard(model: Model, shard: Path) -> dict[str, Any] | None:
    """The fields of an `Audit`, whose class would bring PyTorch into the flow's process."""
    with _predictor(model) as predictor:
        audit = predictor.audit(pq.read_table(shard)["text"].to_pylist())
    return asdict(audit) if audit else None


def unload() -> None:
    if _loaded:
        from uncloak.models.hardware import release_freed_memory

        _loaded.clear()
        gc.unfreeze()
        gc.collect()
        release_freed_memory()


@contextmanager
def _predictor(model: Model) -> Iterator["Predictor"]:
    """A process holds one model and scores one shard at a time, on all its cores."""
    import torch

    from uncloak.models.hardware import Hardware
    from uncloak.tasks.predictor import Predictor

    with _busy:
        device = claim_device(model.device)
        try:
            if model not in _loaded:
                unload()
                _loaded[model] = Predictor(model.folder, Hardware.choose(device, model.precision), model.fast_tier)
                gc.freeze()  # Or a third of the time outside the model goes on walking the libraries' objects.
            yield _loaded[model]
        except torch.OutOfMemoryError as error:
            unload()
            raise UncloakError(
                f"The GPU ran out of memory ({first_line(error)[:80]}). "
                "Stop what else uses it, or set UNCLOAK_DEVICE=cpu."
            ) from None
