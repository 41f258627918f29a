"""The public corpora, each read into `Example`s with its official sides."""

import csv
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

from uncloak.warehouse.downloads import fetch
from uncloak.warehouse.errors import unknown
from uncloak.warehouse.labelled import locate_pair
from uncloak.warehouse.records import Annotation, Example, Quad, Span, Split
from uncloak.warehouse.settings import Settings

Labelled = Iterator[tuple[str, Annotation]]


def _csv(path: Path) -> Iterator[dict[str, str]]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        yield from csv.DictReader(file)


def _vihos(path: Path) -> Labelled:
    for row in _csv(path):
        text, marked = row["content"], set(json.loads(row["index_spans"]))  # Positions, not ranges.
        runs = [list(run) for inside, run in groupby(range(len(text)), marked.__contains__) if inside]
        yield text, Annotation(float(bool(runs)), tuple(Span.of(text, run[0], run[-1] + 1) for run in runs))


def _cold(path: Path) -> Labelled:
    return ((row["TEXT"], Annotation(float(row["label"]))) for row in _csv(path))


def _toxicn(path: Path) -> Labelled:
    return ((row["content"], Annotation(float(row["toxic"]))) for row in json.loads(path.read_bytes()))


def _state_toxicn(path: Path) -> Labelled:
    for row in json.loads(path.read_bytes()):
        quads = tuple(_state_quad(row, key.split()[0]) for key in row if key.endswith(" Target"))
        yield row["content"], Annotation(float(any(quad.hateful for quad in quads)), quads=quads)


def _state_quad(row: dict[str, Any], prefix: str) -> Quad:
    """Misspelt, contradictory and missing values are kept as they are, so they stay in the denominator."""
    target, argument, group = (str(row[f"{prefix} {part}"]).strip() for part in ("Target", "Argument", "Group"))
    return Quad(
        *locate_pair(row["content"], None if target == "NULL" else target, argument),
        groups=() if group == "non-hate" else tuple(group.split(", ")),
        hateful={"hate": True, "non-hate": False}.get(row.get(f"{prefix} hateful", "")),
    )


@dataclass(frozen=True)
class Corpus:
    lang: str
    read: Callable[[Path], Labelled]
    files: dict[Split, str]


CORPORA = {
    "vihos": Corpus(
        "vi",
        _vihos,
        {
            "train": "data/Span_Extraction_based_version/train.csv",
            "validation": "data/Span_Extraction_based_version/dev.csv",
            "test": "data/Test_data/test.csv",
        },
    ),
    "cold": Corpus(
        "zh",
        _cold,
        {"train": "COLDataset/train.csv", "validation": "COLDataset/dev.csv", "test": "COLDataset/test.csv"},
    ),
    "toxicn": Corpus(
        "zh", _toxicn, {"train": "ToxiCN_ex/ToxiCN/data/train.json", "test": "ToxiCN_ex/ToxiCN/data/test.json"}
    ),
    "state-toxicn": Corpus("zh", _state_toxicn, {"train": "data/train.json", "test": "data/test.json"}),
}


def corpus_names(mix: str) -> list[str]:
    """The corpora in `mix`, such as `cold+toxicn`."""
    names = list(dict.fromkeys(mix.lower().split("+")))
    for name in names:
        if name not in CORPORA:
            raise unknown("corpus", name, CORPORA)
    return names


def load_corpus(mix: str, settings: Settings) -> list[Example]:
    return [
        Example(text, gold, name, split)
        for name in corpus_names(mix)
        for split, file in CORPORA[name].files.items()
        for text, gold in CORPORA[name].read(fetch(name, file, settings))
    ]
