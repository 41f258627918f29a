"""The public corpora, each read into `Example`s with its official splits."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any

from uncloak.warehouse.datasets import english
from uncloak.warehouse.datasets.downloads import csv_rows, fetch
from uncloak.warehouse.datasets.english import spans_at
from uncloak.warehouse.datasets.own_file import locate_pair
from uncloak.warehouse.errors import unknown
from uncloak.warehouse.records import GROUPS, Annotation, Example, Quad, Split
from uncloak.warehouse.settings import Settings

Labelled = Iterator[tuple[str, Annotation]]

_COLD_TOPICS = {"race": "Racism", "region": "Region", "gender": "Sexism"}
_ABOUT_LGBTQ = re.compile("同性|双性|跨性|变性|[男女恐反]同(?![学事胞])|同妻|基佬|人妖|gay|lgbt", re.IGNORECASE)
"""COLD files these posts under gender too."""


def _vihos(path: Path) -> Labelled:
    for row in csv_rows(path):
        spans = spans_at(row["content"], json.loads(row["index_spans"]))
        yield row["content"], Annotation(float(bool(spans)), spans)


def _cold(path: Path) -> Labelled:
    for row in csv_rows(path):
        topic = _COLD_TOPICS[row["topic"]]
        group = "LGBTQ" if topic == "Sexism" and _ABOUT_LGBTQ.search(row["TEXT"]) else topic
        yield row["TEXT"], _label(row["label"], "group_attack", (group,))


def _toxicn(path: Path) -> Labelled:
    for row in json.loads(path.read_bytes()):
        groups = tuple(compress(GROUPS, row["target"]))
        yield row["content"], _label(row["toxic"], "group_attack" if groups else "insult", groups)


def _swsr(name: str, settings: Settings) -> Iterator[Example]:
    """Comments on one Weibo post share a split. Their authors' gender and location are not read."""
    for row in csv_rows(fetch(name, "SWSR/SexComment.csv", settings)):
        gold = _label(row["label"], "group_attack" if row["target"] == "G" else "insult", ("Sexism",))
        yield Example(row["comment_text"], gold, name, group=row["weibo_id"])


def _label(abusive: str | int, kind: str, groups: tuple[str, ...]) -> Annotation:
    return Annotation(1.0, kind=kind, groups=groups) if int(abusive) else Annotation(0.0)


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


TOXICLOAK_FILES = {
    "original": "base_data.tsv",
    "homophone": "Full_Perturbation/homo_full.tsv",
    "emoji": "Full_Perturbation/emoji_full.tsv",
}


def cloak_rows(disguise: str, settings: Settings) -> list[tuple[str, Annotation]]:
    """ToxiCloakCN's posts in one disguise. Rows line up across the disguises."""
    rows = csv_rows(fetch("toxicloakcn", f"Datasets/{TOXICLOAK_FILES[disguise]}", settings), "\t")
    return [(row["content"], Annotation(float(row["toxic"]))) for row in rows]


def _cold_pooled(name: str, settings: Settings) -> Iterator[Example]:
    """COLD as PGLHate has it: the dev posts are training posts. Splitting then carves out the validation posts."""
    for example in load_corpus("cold", settings):
        yield replace(example, corpus=name, split="test" if example.split == "test" else "train")


def _toxicn_cloak(name: str, settings: Settings) -> Iterator[Example]:
    """Every third ToxiCloakCN post is for testing. Splitting then takes its twin out of ToxiCN's training posts."""
    yield from (replace(e, corpus=name) for e in load_corpus("toxicn", settings) if e.split == "train")
    yield from (Example(text, gold, name, "test") for text, gold in cloak_rows("original", settings)[::3])


def _queerreclaimlex(name: str, settings: Settings) -> Iterator[Example]:
    """Its posts are all by in-group authors, so the label that counts is the harm when such an author writes them.

    A post that its annotators put exactly halfway is left out: most have a harmless twin with another term.
    """
    for row in csv_rows(fetch(name, "QueerReclaimLex.csv", settings)):
        if (harm := float(row["HARMFUL_IN_mu"])) != 0.5:
            yield Example(row["template"], Annotation(float(harm < 0.5)), name, group=row["template_idx"])


Load = Callable[[str, Settings], Iterator[Example]]


def _files(read: Callable[[Path], Labelled], files: dict[Split, str]) -> Load:
    return lambda name, settings: (
        Example(text, gold, name, split)
        for split, file in files.items()
        for text, gold in read(fetch(name, file, settings))
    )


@dataclass(frozen=True)
class Corpus:
    """A public corpus that models can be trained on."""

    lang: str
    source: str
    """The entry of sources.toml whose licence it has."""
    load: Load
    reclaim: bool = False
    """Whether a label says that a slur is not derogatory, and not that a post is hateful."""
    misses_insults: bool = False
    """Whether a post that it calls harmless may still insult or swear, which the default recipes flag."""


_VIHOS: dict[Split, str] = {
    "train": "data/Span_Extraction_based_version/train.csv",
    "validation": "data/Span_Extraction_based_version/dev.csv",
    "test": "data/Test_data/test.csv",
}
_COLD: dict[Split, str] = {
    "train": "COLDataset/train.csv",
    "validation": "COLDataset/dev.csv",
    "test": "COLDataset/test.csv",
}
_TOXICN: dict[Split, str] = {"train": "ToxiCN_ex/ToxiCN/data/train.json", "test": "ToxiCN_ex/ToxiCN/data/test.json"}
_STATE: dict[Split, str] = {"train": "data/train.json", "test": "data/test.json"}

CORPORA = {
    "vihos": Corpus("vi", "vihos", _files(_vihos, _VIHOS)),
    "cold": Corpus("zh", "cold", _files(_cold, _COLD)),
    "cold-pooled": Corpus("zh", "cold", _cold_pooled),
    "swsr": Corpus("zh", "swsr", _swsr),
    "toxicn": Corpus("zh", "toxicn", _files(_toxicn, _TOXICN)),
    "toxicn-cloak": Corpus("zh", "toxicn", _toxicn_cloak),
    "state-toxicn": Corpus("zh", "state-toxicn", _files(_state_toxicn, _STATE)),
    "hatemoji": Corpus("en", "hatemoji", english.hatemoji, misses_insults=True),
    "toxic-spans": Corpus("en", "toxic-spans", english.toxic_passages, misses_insults=True),
    "dynahate": Corpus("en", "dynahate", english.dynahate, misses_insults=True),
    "queerreclaimlex": Corpus("en", "queerreclaimlex", _queerreclaimlex, reclaim=True),
}


def corpus_names(mix: str) -> list[str]:
    """The corpora in `mix`, such as `cold+toxicn`."""
    names = list(dict.fromkeys(mix.lower().split("+")))
    for name in names:
        if name not in CORPORA:
            raise unknown("corpus", name, CORPORA)
    return names


def load_corpus(mix: str, settings: Settings) -> list[Example]:
    """The posts of the corpora in `mix`."""
    return [example for name in corpus_names(mix) for example in CORPORA[name].load(name, settings)]
