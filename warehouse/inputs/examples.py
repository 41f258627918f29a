"""Labelled posts, extra texts and lexicon entries, to and from their tables."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from itertools import groupby
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from uncloak.warehouse.fingerprint import text_fingerprint
from uncloak.warehouse.records import Annotation, Entry, Example, ExtraText
from uncloak.warehouse.tables.training import LEXICONS, SPLITS, VARIANTS

_CONTEXT = ("bio", "lang", "term", "group")
_LONG_RUN = re.compile(r"[\W\uff9e\uff9f]{30,}")
"""Finds every long run of combining marks. Two half-width kana are letters that decompose into marks."""


def text_key(text: str) -> str:
    """A fingerprint that is equal for posts that differ only in case, spacing or Unicode form."""
    normal = unicodedata.normalize("NFKC", _LONG_RUN.sub(_with_sorted_marks, text))
    return text_fingerprint("".join(normal.casefold().split()))


def _with_sorted_marks(run: re.Match[str]) -> str:
    """The run in NFKD. `unicodedata` would give the same, but sorts marks by insertion, in quadratic time."""
    decomposed = "".join(unicodedata.normalize("NFKD", character) for character in run[0])
    stretches = groupby(decomposed, key=lambda character: unicodedata.combining(character) > 0)
    return "".join("".join(sorted(stretch, key=unicodedata.combining)) for _, stretch in stretches)


def split_table(examples: Iterable[Example], series: str) -> pa.Table:
    """The table of labelled posts with their splits."""
    return SPLITS.from_rows(
        {"example": number, "series": series, "corpus": e.corpus, "split": e.split, "text_key": text_key(e.text)}
        | {"text": e.text, **e.gold.to_row()}
        | {name: getattr(e, name) for name in _CONTEXT}
        for number, e in enumerate(examples)
    )


def read_examples(path: Path) -> list[Example]:
    """The labelled posts in a file of `splits`."""
    return [
        Example(row["text"], Annotation.from_row(row), row["corpus"], row["split"], *(row[name] for name in _CONTEXT))
        for row in SPLITS.read(path).to_pylist()
    ]


def extra_text_table(texts: Iterable[ExtraText], examples: Sequence[Example]) -> pa.Table:
    """The table of extra texts. One that was made from one of `examples` has that post's text key."""
    keys = [text_key(example.text) for example in examples]
    return VARIANTS.from_rows(
        {"example": number, "origin": origin, "corpus": e.corpus, "split": e.split}
        | {"text_key": text_key(e.text) if origin is None else keys[origin], "text": e.text}
        | e.gold.to_row()
        | {"kind": kind}
        for number, (e, kind, origin) in enumerate(texts)
    )


def read_extra_texts(path: Path) -> list[ExtraText]:
    """The texts in a file of `variants`. Its `kind` is that of the disguise, and says nothing of the abuse."""
    texts = []
    for row in VARIANTS.read(path).to_pylist():
        gold = Annotation.from_row(row | {"kind": None, "groups": None})
        texts.append(ExtraText(Example(row["text"], gold, row["corpus"], row["split"]), row["kind"], row["origin"]))
    return texts


def lexicon_table(entries: Iterable[Entry]) -> pa.Table:
    """The table of a lexicon."""
    return LEXICONS.from_rows(map(asdict, entries))


def read_lexicon(path: Path) -> list[Entry]:
    """The entries in a file of `lexicons`. Fields that are newer than the file keep their defaults."""
    LEXICONS.check_version(path)
    with pq.ParquetFile(path) as file:  # `LEXICONS.read` imports pandas, which `uncloak check` cannot wait for.
        rows = file.read().drop_columns("lexicon_id").to_pylist()
    return [Entry(**row | {"categories": tuple(row["categories"])}) for row in rows]
