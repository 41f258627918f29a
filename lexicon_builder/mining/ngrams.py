"""Counts the runs of words in posts: of jieba's words in Chinese, of syllables in Vietnamese.

A run begins and ends where the matcher lets a term begin and end, so whatever is proposed can also be found.
"""

import polars as pl
import regex

from uncloak.features.lang.zh.language import words
from uncloak.features.text.markup import current_markup
from uncloak.features.text.normalize import term_of

LONGEST = 4
FEWEST_POSTS = 3

_STRETCH = regex.compile(
    r"(?P<han>\p{Han}+)"
    r"|(?P<spelled>[[\p{L}\p{N}]--\p{Han}]+(?:[.*]+\p{Latin}{1,2}\b)*|\p{Emoji_Presentation})"  # Also đ.m and l*n.
    r"|\S",
    regex.V1,
)
_POST, _UNIT = pl.col("post"), pl.col("unit")


def units(text: str) -> list[str | None]:
    """A post's own words, each with the space before it. None stands for punctuation, and for the post's end."""
    text = term_of(current_markup().read(text).own.text)
    found: list[str | None] = []
    for match in _STRETCH.finditer(text):
        after_space = text.endswith(" ", 0, match.start())
        if match["han"]:
            if after_space:  # Between Chinese words a space is a comma.
                found.append(None)
            found += words(match[0])
        elif match["spelled"]:
            found.append(f" {match[0]}" if after_space else match[0])
        else:
            found.append(None)
    return [*found, None]


def count_ngrams(texts: pl.Series) -> pl.DataFrame:
    """A row per run that enough texts have.

    `posts` lists those texts by position. `edge_posts` counts the texts with its first or its last word, whichever is
    commoner. `bound` is the share of its occurrences that have one and the same word before them, or after them.
    """
    per_post = pl.DataFrame({"unit": texts.map_elements(units, pl.List(pl.String))}).with_row_index("post")
    stream = per_post.explode("unit").with_columns(posts=_POST.n_unique().over(_UNIT.str.strip_chars()))
    runs = pl.concat(_count_runs(stream, size) for size in range(1, LONGEST + 1))
    # jieba may cut one string in two ways.
    return runs.sort(pl.col("posts").list.len(), "edge_posts", descending=True).unique("term", keep="first")


def _count_runs(stream: pl.DataFrame, size: int) -> pl.DataFrame:
    def ahead(column: str) -> list[pl.Expr]:
        return [pl.col(column).shift(-step) for step in range(size)]

    runs = (
        stream.lazy()
        .select(
            _POST,
            term=pl.concat_str(ahead("unit")).str.strip_chars(),
            before=_UNIT.shift(1),
            after=_UNIT.shift(-size),
            edge_posts=pl.max_horizontal(ahead("posts")[0], ahead("posts")[-1]),
        )
        .drop_nulls("term")
        .filter(pl.len().over("term") >= FEWEST_POSTS)
        .with_columns(
            pl.when(pl.col(neighbour).is_null()).then(1).otherwise(pl.len().over("term", neighbour)).alias(neighbour)
            for neighbour in ("before", "after")
        )
    )
    counted = runs.group_by("term").agg(
        pl.col("edge_posts").max(),
        posts=_POST.unique(),
        bound=pl.max_horizontal(pl.col("before").max(), pl.col("after").max()) / pl.len(),
    )
    return counted.filter(pl.col("posts").list.len() >= FEWEST_POSTS).with_columns(words=pl.lit(size)).collect()
