"""Prints docs/data-dictionary.md from the table definitions."""

import pyarrow as pa

from uncloak.warehouse.storage.spec import TableSpec
from uncloak.warehouse.tables.catalog import TABLES

HEADER = """# Data dictionary

Generated from the table definitions by `make docs`. Each table is a folder of Parquet files,
`$UNCLOAK_HOME/warehouse/<table>/`. A `?` marks a column that can be null.
"""


def data_dictionary() -> str:
    """The page, as Markdown."""
    return "\n".join([HEADER, *map(_section, TABLES)])


def _section(spec: TableSpec) -> str:
    key = ", ".join(f"`{name}`" for name in spec.key)
    rows = "".join(f"| `{c.name}` | {_spell(c.type)}{'?' * c.nullable} | {c.description} |\n" for c in spec.columns)
    return (
        f"## {spec.name}\n\n{spec.description}\n\nFormat version {spec.version}. Key: {key}.\n\n"
        f"| Column | Type | Meaning |\n| --- | --- | --- |\n{rows}"
    )


def _spell(kind: pa.DataType) -> str:
    if pa.types.is_list(kind):
        return f"list of {_spell(kind.value_type)}"
    if pa.types.is_struct(kind):
        return "{" + ", ".join(f"{field.name}: {_spell(field.type)}" for field in kind) + "}"
    return "timestamp (UTC)" if pa.types.is_timestamp(kind) else str(kind)


if __name__ == "__main__":
    print(data_dictionary(), end="")
