"""What one model version has left to score: an anti-join, which catches late posts, edits and new champions alike."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import polars as pl
import pyarrow.parquet as pq

from uncloak.warehouse import tables
from uncloak.warehouse.ingest import Staged
from uncloak.warehouse.store import Warehouse

INPUT = ["source", "post_id", "input_hash"]
_VERDICT = [column.name for column in tables.VERDICT]
_LANG, _STATUS = pl.col("lang"), pl.col("status")


@dataclass(frozen=True)
class Backlog:
    warehouse: Warehouse
    model: str
    version: int
    run_id: str
    only: Sequence[Staged] | None = None
    """Restricts the work to the posts of these files."""

    def new_inputs(self, lang: str, rows: int) -> tuple[int, Iterator[pl.DataFrame]]:
        """How many inputs in `lang` this version has never seen, and one post for each."""
        posts = self._posts().filter(_LANG.eq(lang)).join(self._scores(), on="input_hash", how="anti")
        return self._spool(posts.unique("input_hash").select(*INPUT, "lang", "text"), rows)

    def repeated_inputs(self, lang: str, rows: int) -> Iterator[pl.DataFrame]:
        """Unscored posts, each with the verdict on an identical input."""
        pending = self._pending(_LANG.eq(lang)).collect()
        if pending.is_empty():
            return iter(())
        known = self._scores().select("input_hash", *_VERDICT).join(pending.lazy(), on="input_hash", how="semi")
        return self._spool(pending.lazy().join(known.unique("input_hash"), on="input_hash"), rows)[1]

    def unsupported(self, languages: Sequence[str], rows: int) -> Iterator[pl.DataFrame]:
        """Unscored posts in none of `languages`, with the status that says so."""
        blank = pl.col("text").str.strip_chars() == ""
        status = pl.when(blank).then(pl.lit("empty")).otherwise(pl.lit("unsupported_language"))
        return self._spool(self._pending(~_LANG.is_in(languages), status.alias("status")), rows)[1]

    def commit(self, rows: pl.DataFrame) -> Counter[str]:
        """Append posts with their verdicts, and count them by outcome."""
        rows = rows.with_columns(
            model=pl.lit(self.model),
            model_version=self.version,
            scored_by=pl.when(_STATUS == "ok").then(pl.lit("full")),
            scored_at=datetime.now(UTC),
            run_id=pl.lit(self.run_id),
        )
        rows = pl.concat([pl.DataFrame(tables.SCORES.schema.empty_table()), rows], how="diagonal_relaxed")
        self.warehouse.append(tables.SCORES, rows.select(tables.SCORES.schema.names).to_arrow())
        return Counter(rows["status"]) + Counter(flagged=int(rows["flagged"].sum()))

    def _posts(self) -> pl.LazyFrame:
        posts = self.warehouse.scan(tables.POSTS)
        return posts if self.only is None else posts.join(_inputs(self.only), on=INPUT, how="semi")

    def _scores(self) -> pl.LazyFrame:
        return self.warehouse.scan(tables.SCORES).filter(model=self.model, model_version=self.version)

    def _pending(self, which: pl.Expr, *extra: pl.Expr) -> pl.LazyFrame:
        posts = self._posts().filter(which).select(*INPUT, "lang", *extra)
        return posts.join(self._scores(), on=INPUT, how="anti").unique(INPUT)

    def _spool(self, query: pl.LazyFrame, rows: int) -> tuple[int, Iterator[pl.DataFrame]]:
        """Run `query` to disk first, since the caller appends to a table that it reads."""
        path = self.warehouse.scratch / "backlog.parquet"
        query.sink_parquet(path)

        def pieces() -> Iterator[pl.DataFrame]:
            with pq.ParquetFile(path) as file:
                yield from map(pl.DataFrame, file.iter_batches(rows))

        return pq.read_metadata(path).num_rows, pieces()


def current_scores(
    warehouse: Warehouse, staged: Sequence[Staged], models: Sequence[tuple[str, int, str]]
) -> pl.LazyFrame:
    """The rows that the given (name, version, language) models have for the posts of these files, in file order."""
    routed = _LANG.is_in([lang for _, _, lang in models])
    theirs = pl.any_horizontal(
        (pl.col("model") == name) & (pl.col("model_version") == version) & (_LANG.eq(lang) | ~routed)
        for name, version, lang in models
    )
    given = _inputs(staged).unique(maintain_order=True).with_row_index("place")
    rows = given.join(warehouse.scan(tables.SCORES).filter(theirs), on=INPUT)
    return rows.sort("place", "model").select(tables.SCORES.schema.names)


def _inputs(staged: Sequence[Staged]) -> pl.LazyFrame:
    none = pl.LazyFrame(schema=dict.fromkeys(INPUT, pl.String))
    return pl.scan_parquet([file.posts for file in staged], glob=False).select(INPUT) if staged else none
