"""Labelled posts and lexicon entries, to and from their tables."""

import unicodedata
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

import pyarrow as pa

from uncloak.warehouse import tables
from uncloak.warehouse.fingerprint import text_fingerprint
from uncloak.warehouse.records import Annotation, Entry, Example


def text_key(text: str) -> str:
    """Equal for posts that differ only in case, spacing or Unicode form."""
    return text_fingerprint("".join(unicodedata.normalize("NFKC", text).casefold().split()))


def split_table(examples: Iterable[Example], series: str) -> pa.Table:
    return tables.SPLITS.from_rows(
        {"example": number, "series": series, "corpus": e.corpus, "split": e.split, "text_key": text_key(e.text)}
        | {"text": e.text, **asdict(e.gold)}
        for number, e in enumerate(examples)
    )


def read_examples(path: Path) -> list[Example]:
    rows = tables.SPLITS.read(path).to_pylist()
    return [Example(row["text"], Annotation.from_row(row), row["corpus"], row["split"]) for row in rows]


def lexicon_table(entries: Iterable[Entry]) -> pa.Table:
    return tables.LEXICONS.from_rows(map(asdict, entries))


def read_lexicon(path: Path) -> list[Entry]:
    rows = tables.LEXICONS.read(path).drop_columns("lexicon_id").to_pylist()
    return [Entry(**row | {"categories": tuple(row["categories"])}) for row in rows]
