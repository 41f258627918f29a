"""Parses input files into a scratch folder, in batches. It touches no table, so it needs no lock."""

import hashlib
import uuid
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import tzinfo
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from uncloak.warehouse.crawl.parse import PARSED, ReadOptions, parse_posts
from uncloak.warehouse.errors import printable_path
from uncloak.warehouse.files.profiles import Profiles
from uncloak.warehouse.files.read import BadRow, check_readable
from uncloak.warehouse.fingerprint import fingerprint

CHUNK_BYTES = 2**24
"""The memory that parsed rows may take before they are written out."""
RAW_LIMIT = 2000
INBOX = "inbox/"
"""How the names of the inbox's files begin, wherever it is."""

_BATCH_FILES = 1000
_ROW_BYTES = 1500
"""What a parsed row takes beside its long strings, whose characters are held by Python and by Arrow."""
_DELIVERY = pa.field("delivery", pa.string())
_POSTS = pa.schema([*PARSED, _DELIVERY, ("row_hash", pa.int64())])
_REJECTS = pa.schema([_DELIVERY, ("line", pa.int64()), ("reason", pa.string()), ("raw", pa.string())])


@dataclass(frozen=True)
class Reader:
    """How a run reads files, and what it calls them."""

    options: ReadOptions
    profiles: Profiles
    zone: tzinfo
    route: Callable[[str, str | None], str]
    inbox: Path
    with_former: bool = True
    """Whether to also read each row as release 0.3.1 did. Only a home that such a release has used needs that."""

    @cached_property
    def reading(self) -> str:
        """Fingerprint of what decides which posts are found in a file."""
        return fingerprint(self.options, self.profiles.version)

    def name(self, file: Path) -> str:
        """The file's name in the tables. In the inbox it is relative, so that the home can move."""
        inside = file.is_relative_to(self.inbox)
        return printable_path(f"{INBOX}{file.relative_to(self.inbox)}" if inside else file)

    def path(self, name: str) -> Path:
        """The place of the file with this name."""
        return self.inbox / name.removeprefix(INBOX)

    def delivery(self, file: Path) -> str:
        """Fingerprint of the file's present state. While it stays the same, the file need not be read again."""
        status = file.stat()
        return fingerprint(self.name(file), status.st_size, status.st_mtime_ns, self.reading)


@dataclass
class Delivery:
    """A file at one read. The fields are named as the columns of `ingests` and `snapshots`."""

    path: Path
    file: str
    delivery: str
    size: int
    modified_ns: int
    sha256: str
    rows: int = 0
    rejects: int = 0
    first_row: int | None = None


@dataclass(frozen=True)
class Staged:
    """A batch of parsed files, waiting in the scratch folder: many small ones, or one large one."""

    reader: Reader
    deliveries: list[Delivery]
    posts: Path
    """A Parquet file of `PARSED` rows in file order, each with its `delivery` and `row_hash`."""
    rejects: Path

    def scan(self) -> pl.LazyFrame:
        """The posts, numbered in the column `row`."""
        return pl.scan_parquet(self.posts, glob=False).with_row_index("row")

    def chunks(self) -> Iterator[pl.DataFrame]:
        """The same rows, a chunk at a time."""
        with pq.ParquetFile(self.posts) as file:
            start = 0
            for group in range(file.num_row_groups):
                chunk = pl.DataFrame(file.read_row_group(group, use_threads=False)).with_row_index("row", start)
                start += len(chunk)
                yield chunk

    def select(self, query: Callable[[pl.DataFrame], pl.DataFrame]) -> pl.DataFrame:
        """The results of `query` on each chunk, joined. It reads texts in bounded memory."""
        return pl.concat(map(query, self.chunks()))

    def correct(self, *corrections: pl.DataFrame) -> None:
        """Overwrite the given columns in the given rows."""
        if any(map(len, corrections)):
            values = pl.concat(corrections)
            with _writer(draft := self.posts.with_suffix(".draft"), _POSTS) as writer:
                for chunk in self.chunks():
                    writer.write_table(chunk.update(values, on="row").drop("row").to_arrow().cast(_POSTS))
            draft.replace(self.posts)


class _Chunk(NamedTuple):
    posts: pa.Table
    rejects: pa.Table
    size: int


def stage_files(files: Iterable[Path], reader: Reader, folder: Path) -> tuple[list[Staged], dict[Path, Exception]]:
    """Parse the files into `folder`, keeping their order. A file that fails leaves only its error."""
    batches: list[Staged] = []
    errors: dict[Path, Exception] = {}
    small: list[Delivery] = []
    waiting: list[_Chunk] = []
    size = 0

    def close_batch() -> None:
        nonlocal small, waiting, size
        if small:
            posts, rejects, _ = zip(*waiting, strict=True)
            joined = _Chunk(pa.concat_tables(posts), pa.concat_tables(rejects), size)
            batches.append(_write(small, [joined], reader, folder))
        small, waiting, size = [], [], 0

    folder.mkdir(parents=True, exist_ok=True)
    for file in files:
        try:
            delivery = _begin(file, reader)
            chunks = _parse(delivery, reader)
            first = list(islice(chunks, 2))
            large = _write([delivery], chain(first, chunks), reader, folder) if len(first) > 1 else None
        except Exception as error:
            errors[file] = error
            continue
        if large or size + first[0].size > CHUNK_BYTES or len(small) == _BATCH_FILES:
            close_batch()
        if large:
            batches.append(large)
        else:
            small.append(delivery)
            waiting += first
            size += first[0].size
    close_batch()
    pa.default_memory_pool().release_unused()
    return batches, errors


def _begin(file: Path, reader: Reader) -> Delivery:
    """Take the file's state before it is parsed, so that the next run reads again a file that grows meanwhile."""
    if file.is_dir():
        list(file.iterdir())  # Raises what kept it from being listed.
    check_readable(file)
    delivery, status = reader.delivery(file), file.stat()
    sha256 = digests(file, [status.st_size])[status.st_size]
    return Delivery(file, reader.name(file), delivery, status.st_size, status.st_mtime_ns, sha256)


def digests(file: Path, sizes: Iterable[int]) -> dict[int, str]:
    """By size, the SHA-256 of that many of the file's first bytes."""
    digest, found = hashlib.sha256(), {}
    with file.open("rb") as content:
        for size in sorted(sizes):
            while block := content.read(min(size - content.tell(), 2**20)):
                digest.update(block)
            found[size] = digest.hexdigest()
    return found


def _parse(delivery: Delivery, reader: Reader) -> Iterator[_Chunk]:
    """Yield the file's rows in one or more chunks, and count them in `delivery`."""
    posts: list[dict[str, Any]] = []
    rejects: list[dict[str, Any]] = []
    size = 0
    for row in parse_posts(
        delivery.path, reader.options, reader.zone, reader.route, reader.profiles, reader.with_former
    ):
        if size >= CHUNK_BYTES:
            yield _chunk(delivery, posts, rejects, size)
            posts, rejects, size = [], [], 0
        if isinstance(row, BadRow):
            reason, raw = (text[:RAW_LIMIT].encode(errors="replace").decode() for text in (row.reason, row.raw))
            rejects.append({"delivery": delivery.delivery, "line": row.line, "reason": reason, "raw": raw})
            characters = len(raw)
        else:
            posts.append(row)
            characters = len(row["text"]) + len(row["bio"] or "") + len(row["url"] or "")
            if "former_text" in row:
                characters += len(row["former_text"]) + len(row["former_bio"])
        size += _ROW_BYTES + 6 * characters
    yield _chunk(delivery, posts, rejects, size)


def _chunk(delivery: Delivery, posts: list[dict[str, Any]], rejects: list[dict[str, Any]], size: int) -> _Chunk:
    """The rows as tables. They are counted in `delivery`."""
    parsed = _table(posts, PARSED)
    hashes = _row_hashes(parsed)
    delivery.rows += len(posts) + len(rejects)
    delivery.rejects += len(rejects)
    if posts and delivery.first_row is None:
        delivery.first_row = hashes[0].as_py()
    columns = [*parsed.columns, pa.repeat(delivery.delivery, len(posts)), hashes]
    return _Chunk(pa.table(columns, schema=_POSTS), _table(rejects, _REJECTS), size)


def _row_hashes(posts: pa.Table) -> pa.Array:
    """Each post's `row_hash`. It leaves out a detected language, which may change with the release."""
    given = pc.if_else(posts["lang_detected"], "", posts["lang"])
    columns = [posts["source"], posts["post_id"], given, posts["created_at_raw"], posts["bio"], posts["text"]]
    rows = pc.binary_join_element_wise(*columns, "\0", null_handling="replace").cast(pa.binary())
    digests = b"".join([hashlib.sha256(row).digest()[:8] for row in rows.to_numpy()])
    return pa.array(np.frombuffer(digests, "<i8"))


def _table(rows: list[dict[str, Any]], schema: pa.Schema) -> pa.Table:
    return pa.Table.from_struct_array(pa.array(rows, pa.struct(schema)))


def _writer(path: Path, schema: pa.Schema) -> pq.ParquetWriter:
    return pq.ParquetWriter(path, schema, compression="none", use_dictionary=["delivery"], write_statistics=False)


def _write(deliveries: list[Delivery], chunks: Iterable[_Chunk], reader: Reader, folder: Path) -> Staged:
    name = folder / uuid.uuid4().hex
    staged = Staged(reader, deliveries, name.with_suffix(".posts"), name.with_suffix(".rejects"))
    with _writer(staged.posts, _POSTS) as posts, _writer(staged.rejects, _REJECTS) as rejects:
        for chunk in chunks:
            posts.write_table(chunk.posts.combine_chunks())
            rejects.write_table(chunk.rejects.combine_chunks())
    return staged
