"""Reads Parquet files."""

import shutil
import tempfile
from collections.abc import Collection, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from uncloak.warehouse.files.encoding import is_compressed, open_bytes
from uncloak.warehouse.files.objects import object_row
from uncloak.warehouse.files.rows import BadRow, Rows

BATCH_ROWS = 128
"""Few, because a small file can unpack to long posts."""


def read_parquet(path: Path, wanted: Collection[str]) -> Rows:
    """The file's rows, numbered from 1."""
    with ExitStack() as stack:
        source = stack.enter_context(open_bytes(path))
        if is_compressed(path):  # Parquet is read from its end, and a compressed file only from its start.
            packed, source = source, stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(packed, source)
        file = pq.ParquetFile(source, buffer_size=2**20, pre_buffer=False)
        items = (item for batch in file.iter_batches(BATCH_ROWS, use_threads=False) for item in _items(batch))
        for number, item in enumerate(items, 1):
            yield BadRow(number, "a value cannot be read", "") if item is None else object_row(number, item)


def _items(batch: pa.RecordBatch) -> Iterator[dict[str, Any] | None]:
    """The batch's rows, with None for each that Python cannot hold."""
    try:
        yield from batch.to_pylist()
    except (OverflowError, ValueError):
        for place in range(len(batch)):
            try:
                yield {name: _value(batch[name][place]) for name in batch.schema.names}
            except (OverflowError, ValueError):
                yield None


def _value(cell: pa.Scalar) -> Any:
    try:
        return cell.as_py()
    except (OverflowError, ValueError):
        if pa.types.is_temporal(cell.type):
            return "out of range"  # Such as a time past the year 9999. The post is kept, and its time is unreadable.
        raise
