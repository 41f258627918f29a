"""A table is defined once: the definition checks every write and generates the data dictionary."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from uncloak.warehouse.errors import UncloakError

VERSION_KEY = b"uncloak.format_version"


@dataclass(frozen=True)
class Column:
    name: str
    type: pa.DataType
    description: str
    nullable: bool = False


@dataclass(frozen=True)
class TableSpec:
    name: str
    version: int
    description: str
    key: tuple[str, ...]
    columns: tuple[Column, ...]

    @cached_property
    def schema(self) -> pa.Schema:
        fields = [pa.field(column.name, column.type) for column in self.columns]
        return pa.schema(fields, {b"uncloak.table": self.name, VERSION_KEY: str(self.version)})

    def from_rows(self, rows: Iterable[Mapping[str, Any]]) -> pa.Table:
        return pa.Table.from_pylist(list(rows), self.schema)

    def conform(self, table: pa.Table) -> pa.Table:
        """Return `table` in this schema, or raise if its columns, nulls or keys break the definition."""
        if mismatch := set(table.column_names) ^ set(self.schema.names):
            raise ValueError(f"{self.name}: missing or unexpected columns {sorted(mismatch)}")
        table = table.select(self.schema.names).cast(self.schema)
        for column in self.columns:
            if not column.nullable and table[column.name].null_count:
                raise ValueError(f"{self.name}.{column.name} must not be null")
        if table.group_by(self.key).aggregate([]).num_rows != table.num_rows:
            raise ValueError(f"{self.name}: rows repeat the key {self.key}")
        return table

    def write(self, table: pa.Table, path: Path) -> None:
        pq.write_table(self.conform(table), path, compression="zstd")

    def write_version(self, table: pa.Table, path: Path, version: str | None = None) -> None:
        """For a table with a file per version, whose first column names it: by default as the file is named."""
        self.write(table.set_column(0, self.key[0], pa.repeat(version or path.stem, table.num_rows)), path)

    def read(self, path: Path) -> pa.Table:
        """The file in today's format. Columns that are newer than it are null."""
        self.check_version(path)
        return pq.read_table(path, schema=self.schema)

    def check_version(self, path: Path) -> int:
        """The format of a stored file. Raises if this release cannot read it."""
        found = format_version(stored_schema(path))
        if not found:
            raise UncloakError(f"{path} was not written by uncloak. Move it out of the {self.name} table.")
        if found > self.version:
            raise UncloakError(f"{path} has format {found}; this release reads {self.version}. Upgrade uncloak.")
        return found


def format_version(schema: pa.Schema) -> int:
    """The format that a file's schema names, or 0 if it names none."""
    return int((schema.metadata or {}).get(VERSION_KEY, 0))


def stored_schema(path: Path) -> pa.Schema:
    """The schema of a Parquet file. Each state of a file is read once."""
    state = path.stat()
    return _read_schema(path, (state.st_ino, state.st_size, state.st_mtime_ns))


@lru_cache(maxsize=2**14)
def _read_schema(path: Path, _state: object) -> pa.Schema:
    return pq.read_schema(path)


def newest_schema(files: Iterable[Path]) -> pa.Schema:
    """The schema of the newest format among the files of one table."""
    return max(map(stored_schema, files), key=format_version)
