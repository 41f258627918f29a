"""Writes current verdicts to a file that can be handed over: a workbook, CSV or Parquet."""

import re
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import polars as pl

from uncloak.warehouse.current import current_verdicts
from uncloak.warehouse.errors import UncloakError, printable_path
from uncloak.warehouse.files.write_sheet import MAX_ROWS, SUFFIXES, write_sheet
from uncloak.warehouse.scores.recent_verdicts import GRAVITY, POSTED, SomePosts
from uncloak.warehouse.storage.atomic import atomic
from uncloak.warehouse.storage.store import Warehouse
from uncloak.warehouse.tables.columns import POST
from uncloak.warehouse.tables.crawl import POSTS
from uncloak.warehouse.tables.review import HARMLESS, REVIEWS
from uncloak.warehouse.tables.scores import SCORES

COLUMNS = [*POST, "text", "words", "kind", "groups", "author", "thread", "parent", "created_at", "url", "lang"]
COLUMNS += ["flagged", "review", "reviewer", "model_flagged", "score", "status", "model", "model_version", "lifted"]

_UNITS = {"h": timedelta(hours=1), "d": timedelta(days=1), "w": timedelta(weeks=1)}
_ITEM = pl.element().struct
_TEXTS = {
    "spans": pl.col("spans").list.eval(_ITEM.field("text")),
    "quads": pl.col("quads").list.filter(_ITEM.field("hateful")).list.eval(_ITEM.field("argument").struct["text"]),
    "lexicon_hits": pl.col("lexicon_hits").list.eval(_ITEM.field("text")),
    "quoted": pl.col("quoted").list.filter(_ITEM.field("flagged")).list.eval(_ITEM.field("text")),
}
"""The words that each nested column of the verdicts points to."""


def export_posts(
    warehouse: Warehouse, path: Path, zone: ZoneInfo, since: datetime | None = None, everything: bool = False
) -> int:
    """Write and count the flagged posts, or all posts, the gravest first. Times are in `zone`."""
    posts = current_verdicts(warehouse) if everything else _flagged(warehouse)
    if since:
        posts = posts.filter(POSTED.ge(since.astimezone(UTC)))
    ranked = posts.sort(~pl.col("flagged"), GRAVITY, -pl.col("score"), *POST, nulls_last=True)
    local = pl.col("created_at").dt.convert_time_zone(zone.key)
    return write_verdicts(ranked.with_columns(local, words=_words()).select(COLUMNS), path)


def write_verdicts(verdicts: pl.LazyFrame | pl.DataFrame, path: Path | str) -> int:
    """Write any rows and columns of `current_verdicts`, and count the rows. A sheet gets nested columns as words."""
    path, rows = Path(path).expanduser(), verdicts.lazy()
    if path.suffix.lower() not in (*SUFFIXES, ".parquet") or path.is_dir():
        raise UncloakError(f"Name an .xlsx, .csv or .parquet file, not {printable_path(path)}.")
    if path.suffix.lower() == ".parquet":
        with atomic(path) as draft:
            rows.sink_parquet(draft)
        return pl.scan_parquet(path, glob=False).select(pl.len()).collect().item()
    names = rows.collect_schema().names()
    texts = _TEXTS | {"review_words": _review_words() if "text" in names else pl.lit(None)}
    flat = rows.with_columns(words.alias(name) for name, words in texts.items() if name in names)
    flat = flat.with_columns(pl.col(pl.Categorical, pl.Enum).cast(pl.String))
    if len(sheet := flat.head(MAX_ROWS + 1).collect(engine="streaming")) > MAX_ROWS:
        raise UncloakError(f"A sheet holds at most {MAX_ROWS:,} rows. Export fewer, or to a .parquet file.")
    write_sheet(sheet, path)
    return len(sheet)


def start_of(period: str, now: datetime) -> datetime:
    """When a period such as `7d` began, or the time that it spells, such as `2026-03-01`, in the zone of `now`."""
    if ago := re.fullmatch(r"([0-9]{1,4})([hdw])", period.strip().lower()):
        return now - int(ago[1]) * _UNITS[ago[2]]
    try:
        start = datetime.fromisoformat(period)
    except ValueError as error:
        raise UncloakError(f"--since takes 12h, 7d, 2w or a date such as 2026-03-01, not {period!r}.") from error
    return start if start.tzinfo else start.replace(tzinfo=now.tzinfo)


def _flagged(warehouse: Warehouse) -> pl.LazyFrame:
    """The flagged posts. Only those that a model or a moderator ever flagged go through the joins, to save memory."""
    judged = warehouse.scan(POSTS).join(warehouse.scan(REVIEWS).filter("hateful"), on="input_hash", how="semi")
    ids = pl.concat(rows.select("post_id") for rows in (judged, warehouse.scan(SCORES).filter("flagged")))
    return current_verdicts(SomePosts(warehouse, ids.collect(engine="streaming")["post_id"])).filter("flagged")


def _words() -> pl.Expr:
    """The offending words: the moderator's, or else those that the models mark, or else a flagged post's terms."""
    marked = pl.concat_list(_TEXTS["spans"].fill_null([]), _TEXTS["quads"].fill_null([]))
    of_models = pl.when(marked.list.len() > 0).then(marked).when("flagged").then(_TEXTS["lexicon_hits"])
    words = pl.coalesce(_review_words(), of_models).list.unique(maintain_order=True)
    return pl.when(pl.col("review").ne_missing(HARMLESS)).then(words)


def _review_words() -> pl.Expr:
    """The words that a moderator marked, or null if there are none."""

    def cut(post: dict[str, Any]) -> list[str]:
        return [post["text"][place["start"] : place["end"]] for place in post["review_words"]]

    marked = pl.when(pl.col("review_words").list.len() > 0).then(pl.struct("text", "review_words"))
    return marked.map_elements(cut, pl.List(pl.String))
