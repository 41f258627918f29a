"""Reads a language's own gazetteer: model-written slang, with what each term is. docs/lexicon.md has the format."""

import csv
from functools import cache
from pathlib import Path
from typing import NamedTuple


class Term(NamedTuple):
    """A row of `gazetteer.tsv`."""

    term: str
    kind: str
    groups: tuple[str, ...]
    use: str
    everyday: bool
    spelling_of: str | None
    definition: str


@cache
def read_gazetteer(folder: Path) -> list[Term]:
    """The terms in a language's folder. A language need not have any."""
    path = folder / "gazetteer.tsv"
    lines = path.read_text("utf-8").splitlines() if path.exists() else []
    return [
        Term(
            term=row["term"],
            kind=row["kind"],
            groups=tuple(row["groups"].replace(",", " ").split()),
            use=row["use"],
            everyday=row["everyday"] == "1",
            spelling_of=row["spelling_of"] or None,
            definition=row["definition"],
        )
        for row in csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE)
    ]
