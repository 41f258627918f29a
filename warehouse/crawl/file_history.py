"""Recognises a file that was read before, under any name, and tells which of its rows it has delivered."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import polars as pl

from uncloak.warehouse.crawl.staging import INBOX, Delivery, Reader, Staged, digests
from uncloak.warehouse.crawl.stored_posts import has_id
from uncloak.warehouse.fingerprint import fingerprint
from uncloak.warehouse.storage.store import SHARE_ROWS, Warehouse
from uncloak.warehouse.tables.crawl import FILE_ROWS, INGESTS, POSTS, SNAPSHOTS

Earlier = dict[str, Any]
"""A row of `past_deliveries`."""
_Index = dict[object, list[Earlier]]

_RECOGNISED = {
    "delivery": pl.String,
    "file": pl.String,
    "file_id": pl.String,
    "legacy": pl.Boolean,
    "rehashed": pl.Boolean,
    "unchanged": pl.Boolean,
    "old_rows": pl.Int64,
}


def past_deliveries(warehouse: Warehouse) -> pl.LazyFrame:
    """The finished deliveries with their snapshots.

    Those of releases before 0.4 are `legacy`. Their absolute path serves as `file_id`, and release 0.1 has no snapshot.
    """
    snapshots = warehouse.scan(SNAPSHOTS).drop("file")
    return (
        warehouse.scan(INGESTS)
        .join(snapshots, on="ingested_at", how="left")
        .with_columns(
            legacy=pl.col("file_id").is_null(),
            file_id=pl.coalesce("file_id", "file"),
            old_rows=pl.col("rows") - pl.col("rejects"),
        )
    )


def recognise(warehouse: Warehouse, staged: Staged, upgraded: datetime | None) -> pl.DataFrame:
    """A row for each delivery of the batch, on how it stands to the same file's last one.

    `file_id`: the same as then. `legacy`: a release before 0.4 read it last. `unchanged`: it has the same bytes.
    `rehashed`: its rows may be missing from `file_rows`, as it is a copy or is read in another way.
    `old_rows`: if it has only grown, how many posts it had. `ingested_at`: now, and distinct for each.
    """
    index = _last_deliveries(warehouse, staged, upgraded)
    claimed: set[str] = set()
    found: dict[str, Earlier] = {}
    # A rotated log's history goes to the file that has its bytes, not to the one that has its name.
    for matches in (_continued, _renamed, _replaced):
        for delivery in staged.deliveries:
            if delivery.delivery not in found:
                free = (each for each in matches(delivery, index, staged.reader) if each["file_id"] not in claimed)
                if earlier := next(free, None):
                    found[delivery.delivery] = earlier
                    claimed.add(earlier["file_id"])

    now, rows = datetime.now(UTC), []
    for delivery in staged.deliveries:
        row = {"delivery": delivery.delivery, "file": delivery.file}
        if earlier := found.get(delivery.delivery):
            rows.append(
                row
                | {
                    "file_id": earlier["file_id"],
                    "legacy": earlier["legacy"],
                    "rehashed": earlier["reading"] != staged.reader.reading,
                    "unchanged": earlier["sha256"] == delivery.sha256,
                    "old_rows": earlier["old_rows"] if _begins_with(delivery.path, earlier) else None,
                }
            )
        else:
            copy = any(each["modified_ns"] == delivery.modified_ns for each in index[delivery.sha256])
            new = {"file_id": fingerprint(delivery.delivery), "legacy": False, "rehashed": copy, "unchanged": copy}
            rows.append(row | new)
    times = pl.Series([now + timedelta(microseconds=place) for place in range(len(rows))])
    return pl.DataFrame(rows, _RECOGNISED).with_columns(ingested_at=times)


def _last_deliveries(warehouse: Warehouse, staged: Staged, upgraded: datetime | None) -> _Index:
    """The last delivery of each file that may be in the batch, newest first by name, by digest and by first row."""
    legacy_name = pl.col("file").str.replace(f"^{pl.escape_regex(str(staged.reader.inbox))}/|^.*/{INBOX}", INBOX)
    last = past_deliveries(warehouse).sort("ingested_at", descending=True).unique("file_id", keep="first")
    last = last.with_columns(file=pl.when("legacy").then(legacy_name).otherwise("file"))
    if upgraded:
        last = last.update(_legacy_first_rows(warehouse, staged, upgraded), on="file_id")
    keys = ("file", "sha256", "first_row")
    given = {key: [value for each in staged.deliveries if (value := getattr(each, key))] for key in keys}
    related = last.filter(pl.any_horizontal(pl.col(key).is_in(values) for key, values in given.items() if values))
    rows = related.sort("ingested_at", descending=True).collect().to_dicts()
    index: _Index = defaultdict(list)
    for row in rows:
        for value in filter(None, map(row.get, keys)):
            index[value].append(row)
    return index


def _legacy_first_rows(warehouse: Warehouse, staged: Staged, upgraded: datetime) -> pl.LazyFrame:
    """Stand-ins for the `first_row` of legacy files: that of a staged file which begins with one of their posts."""
    firsts = staged.scan().filter(pl.col("delivery").is_first_distinct())
    heads = firsts.select(post_id=pl.coalesce("former_id", "post_id"), first_row="row_hash").collect()
    posts = warehouse.scan(POSTS).filter(has_id(heads["post_id"]), pl.col("ingested_at") < upgraded)
    return posts.join(heads.lazy(), on="post_id").select(file_id="file", first_row="first_row").unique("file_id")


def _continued(delivery: Delivery, index: _Index, _: Reader) -> Iterator[Earlier]:
    """Files with its name, whose bytes it still begins with."""
    return (earlier for earlier in index[delivery.file] if _begins_with(delivery.path, earlier))


def _renamed(delivery: Delivery, index: _Index, reader: Reader) -> Iterator[Earlier]:
    """Files that have left their place, and that it equals, continues or is the compressed form of."""
    for earlier in index[delivery.sha256] + index[delivery.first_row]:
        compressed = earlier["modified_ns"] == delivery.modified_ns or delivery.file.startswith(earlier["file"] + ".")
        old_place = reader.path(earlier["file"])
        if earlier["sha256"]:
            is_same = compressed or _begins_with(delivery.path, earlier)
            moved_inbox = earlier["legacy"] and not earlier["file"].startswith(INBOX)
            if is_same and (moved_inbox or not _begins_with(old_place, earlier)):
                yield earlier
        elif delivery.rows >= earlier["rows"] and not old_place.exists():
            yield earlier


def _replaced(delivery: Delivery, index: _Index, _: Reader) -> Iterator[Earlier]:
    """Files with its name."""
    return iter(index[delivery.file])


def _begins_with(file: Path, earlier: Earlier) -> bool:
    with suppress(OSError):
        return earlier["size"] is not None and digests(file, [earlier["size"]])[earlier["size"]] == earlier["sha256"]
    return False


def record_snapshots(warehouse: Warehouse, staged: Staged, files: pl.DataFrame) -> None:
    """Append the batch's `snapshots`. `files` is what `recognise` returned."""
    states = {each.delivery: vars(each) for each in staged.deliveries}
    rows = (states[file["delivery"]] | file | {"reading": staged.reader.reading} for file in files.to_dicts())
    warehouse.append(SNAPSHOTS, SNAPSHOTS.from_rows(rows))


def undelivered(warehouse: Warehouse, staged: Staged, files: pl.DataFrame) -> pl.DataFrame:
    """The staged posts that `file_rows` does not have for their file, in its columns and with their `row`.

    Rows that a file no longer has are deleted there. Where a file is `rehashed`, a row's place tells whether it had
    the row all the same: `maybe_old` and `surely_old`.
    """
    place, old_rows = pl.col("row") - pl.col("row").min().over("file_id") + 1, pl.col("old_rows")
    # A new way of reading may find more rows in the old part, so only a repeat beyond it is known to be appended.
    appended = ((place > old_rows) & (pl.col("occurrence") > 1)).fill_null(False) & ~pl.col("unchanged")
    rows = staged.scan().join(files.lazy().cast({"file_id": pl.Categorical}), on="delivery", maintain_order="left")
    given = rows.select("row", "file_id", "row_hash", "rehashed", "unchanged", "old_rows").collect()
    repeats = given.filter(pl.col("row_hash").is_duplicated())
    counted = repeats.select("row", occurrence=pl.col("row").cum_count().over("file_id", "row_hash"))
    given = (
        given.with_columns(occurrence=pl.lit(1, pl.UInt32))
        .update(counted, on="row")
        .select(
            "row",
            *FILE_ROWS.key,
            maybe_old=pl.col("rehashed") & ~appended,
            surely_old=pl.col("unchanged") | (place < old_rows).fill_null(False),  # The last may have been partial.
        )
    )
    ours = pl.col("file_id").is_in(files["file_id"].implode())
    key = pl.struct(pl.col("file_id").cast(pl.String), "row_hash", "occurrence").hash()
    held = warehouse.scan(FILE_ROWS).filter(ours).select(key).collect().to_series()
    if held.is_empty():
        return given
    keys = given.select(key).to_series()
    if len(gone := held.filter(~held.is_in(keys.implode()))):  # If one of them returns, that is an edit back.
        warehouse.delete(FILE_ROWS.name, lambda rows: rows.filter(ours).filter(key.is_in(gone.implode())))
    return given.filter(~keys.is_in(held.implode()))


def record_rows(warehouse: Warehouse, rows: pl.DataFrame) -> None:
    """Append `undelivered` rows to `file_rows`, once their posts are stored."""
    for start in range(0, len(rows) or 1, SHARE_ROWS):
        chunk = rows.slice(start, SHARE_ROWS).select(FILE_ROWS.schema.names).cast({"file_id": pl.String})
        warehouse.append(FILE_ROWS, chunk.to_arrow())
