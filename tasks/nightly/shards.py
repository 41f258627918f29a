"""The work that needs a model. It runs the same in the flow's own process and on a Dask worker.

A shard is a Parquet file of posts in the run's folder, so no text passes through Prefect or Dask.
"""

import gc
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import torch

from uncloak.features.pool import featurizers
from uncloak.models.hardware import Hardware, keep_freed_memory, release_freed_memory
from uncloak.tasks.faults import describe, quoting_no_post
from uncloak.tasks.nightly.workers import claim_device
from uncloak.tasks.predictor import Predictor
from uncloak.tasks.step import step
from uncloak.warehouse.errors import UncloakError, first_line
from uncloak.warehouse.scores.run_folder import SCORED
from uncloak.warehouse.storage.atomic import atomic
from uncloak.warehouse.tables.scores import FAILED


@dataclass(frozen=True)
class Model:
    """A model version, as all that a process needs to load it."""

    folder: Path
    device: str
    precision: str
    fast_tier: bool


_READ = ("text", "bio")
_PLAIN_POST = "hello"
_loaded: dict[Model, Predictor] = {}
_busy = threading.Lock()


@step
@quoting_no_post()
def score_shard(model: Model, shard: Path) -> Path:
    """Write the shard's posts to a file beside it, with verdicts in place of their texts."""
    posts = pq.ParquetFile(shard).read()
    read = [name for name in _READ if name in posts.column_names]
    with _predictor(model) as predictor:
        verdicts = _verdicts(predictor, posts.select(read))
    for name in set(posts.column_names) - set(read):
        verdicts = verdicts.append_column(name, posts[name])
    scored = shard.with_suffix(f".{uuid.uuid4().hex}{SCORED}")  # A worker given up for dead may be writing too.
    with atomic(scored) as draft:
        pq.write_table(verdicts, draft)
    return scored


@step
@quoting_no_post()
def audit_shard(model: Model, shard: Path) -> dict[str, Any] | None:
    """The fast tier's audit, as `nights` stores it. None if the model has no fast tier."""
    texts = pq.ParquetFile(shard).read()["text"].to_pylist()
    with _predictor(model) as predictor:
        try:
            audit = predictor.audit(texts)
        except Exception:  # Scoring will find the post, or the fault, and name it.
            return {"checked": 0, "disagreed": 0, "passed": False}
    return asdict(audit) if audit else None


def _verdicts(predictor: Predictor, posts: pa.Table) -> pa.Table:
    """A row for each post. If the model raises, the posts are halved until those that it fails on stand alone."""
    try:
        return predictor.verdicts(*(column.to_pylist() for column in posts.columns))
    except Exception as error:
        failure = pa.table({"status": [FAILED], "error": [describe(error)]})
    if len(posts) <= 1:
        predictor.verdicts([_PLAIN_POST])  # If this fails too, the model is at fault and not the post.
        return failure[: len(posts)]
    halves = posts[: len(posts) // 2], posts[len(posts) // 2 :]
    return pa.concat_tables([_verdicts(predictor, half) for half in halves], promote_options="default")


def unload() -> None:
    """Free the model that this process holds, and end the processes that featurize for it."""
    if _loaded:
        _loaded.popitem()[1].close()
        gc.collect()
        release_freed_memory()


@cache
def _freeze_libraries() -> None:
    """Hide the objects made so far from the garbage collector, whose every full walk over them takes half a second."""
    gc.freeze()


@contextmanager
def _predictor(model: Model) -> Iterator[Predictor]:
    """The loaded model. A process holds one, and scores one shard at a time, on all its cores."""
    with _busy:
        device = claim_device(model.device)
        try:
            if model not in _loaded:
                unload()
                keep_freed_memory()
                _freeze_libraries()
                hardware = Hardware.choose(device, model.precision)
                _loaded[model] = Predictor(
                    model.folder, hardware, model.fast_tier, featurizers(torch.get_num_threads())
                )
            yield _loaded[model]
        except torch.OutOfMemoryError as error:
            unload()
            raise UncloakError(
                f"The GPU ran out of memory ({first_line(error)[:80]}). "
                "Stop what else uses it, or set UNCLOAK_DEVICE=cpu."
            ) from None
