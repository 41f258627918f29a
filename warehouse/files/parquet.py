"""Reads Parquet files."""

import shutil
import tempfile
from collections.abc import Collection
from contextlib import ExitStack
from itertools import chain
from pathlib import Path

import pyarrow.parquet as pq

from uncloak.warehouse.files.encoding import open_bytes
from uncloak.warehouse.files.objects import numbered, with_column
from uncloak.warehouse.files.rows import Rows


def read_parquet(path: Path, wanted: Collection[str]) -> Rows:
    with ExitStack() as stack:
        source = stack.enter_context(open_bytes(path))
        if path.suffix.lower() == ".gz":  # Parquet is read from its end, and gzip only from its start.
            packed, source = source, stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(packed, source)
        batches = pq.ParquetFile(source, buffer_size=2**20, pre_buffer=False).iter_batches(4096, use_threads=False)
        items = chain.from_iterable(batch.to_pylist() for batch in batches)
        yield from with_column(path, wanted, numbered(items, wanted))
