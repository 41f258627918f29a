"""Reads the English corpora. None of their posts that is also a HateCheck case is given out."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby

from uncloak.warehouse.datasets.downloads import csv_rows, fetch
from uncloak.warehouse.records import GROUPS, Annotation, Example, Span, Split
from uncloak.warehouse.settings import Settings

PASSAGE = 160
"""The most characters in a passage of several sentences."""

_HATEMOJI: dict[Split, str] = {"train": "train", "validation": "validation", "test": "test"}
_TOXIC_SPANS: dict[Split, str] = {"train": "tsd_train", "validation": "tsd_trial", "test": "tsd_test"}
_DYNAHATE: dict[Split, str] = {"train": "train/train_20000_rs1", "validation": "dev_500", "test": "test_2000"}
_HATEMOJI_TARGETS = {
    "LGBTQ": re.compile("gay|lgbt|trans|bis"),
    "Region": re.compile(r"immig|ref|asy|for|nat\.|europe|mex"),
    "Sexism": re.compile("(?<!gay)wom"),
    "Racism": re.compile(r"bla|asi|arab|trav|ethmin|hisp|mix\.race|african|(?<!h)ind|abo"),
    "others": re.compile("mus|jew|sikh|hind|dis|wc"),
}
"""The abbreviations by which Hatemoji names the members of each group."""
_SENTENCE_END = re.compile(r"""[.!?]+["'”’)]*\s+|\n\s*|\Z""")


def hatecheck_cases(settings: Settings) -> list[dict[str, str]]:
    """The rows of English HateCheck, on which nothing may be trained or chosen."""
    return list(csv_rows(fetch("hatecheck", "test_suite_cases.csv", settings)))


def without_hatecheck(posts: Iterable[Example], settings: Settings) -> Iterator[Example]:
    """The posts that differ from every HateCheck case in more than capitals, spaces and punctuation."""

    def bare(text: str) -> str:
        return re.sub(r"""[\s.,!?'’"]""", "", text.lower())

    cases = {bare(row["test_case"]) for row in hatecheck_cases(settings)}
    return (post for post in posts if bare(post.text) not in cases)


def hatemoji(name: str, settings: Settings) -> Iterator[Example]:
    """HatemojiBuild: hateful posts with emoji, each beside a harmless one that is nearly the same."""
    posts = (
        Example(row["text"], _hatemoji_label(row), name, split)
        for split, file in _HATEMOJI.items()
        for row in csv_rows(fetch("hatemoji", f"HatemojiBuild/{file}.csv", settings))
    )
    return without_hatecheck(posts, settings)


def _hatemoji_label(row: dict[str, str]) -> Annotation:
    if row["label_gold"] == "0":
        return Annotation(0.0)
    named = {group for group, abbreviations in _HATEMOJI_TARGETS.items() if abbreviations.search(row["target"])}
    kind = "threat" if row["type"] == "threateninglanguage" else "group_attack"
    return Annotation(1.0, kind=kind, groups=tuple(group for group in GROUPS if group in named))


def dynahate(name: str, settings: Settings) -> Iterator[Example]:
    """A sample of DynaHate: posts that people wrote to fool a classifier. It does not say whom they attack."""
    posts = []
    for split, file in _DYNAHATE.items():
        path = fetch("dynahate", f"0_data/main/1_clean/dyn21_en/{file}.csv", settings)
        table = path.read_bytes().decode().replace("\r", " ")  # Its posts have them outside quotes.
        for row in csv.DictReader(io.StringIO(table)):
            gold = Annotation(1.0, kind="group_attack") if row["label"] == "1" else Annotation(0.0)
            posts.append(Example(row["text"], gold, name, split))
    return without_hatecheck(posts, settings)


def toxic_posts(name: str, split: Split, settings: Settings) -> Iterator[Example]:
    """One split of the toxic spans corpus, as published. Every post is toxic, also where no word is marked."""
    for row in csv_rows(fetch("toxic-spans", f"SemEval2021/data/{_TOXIC_SPANS[split]}.csv", settings)):
        yield Example(row["text"], Annotation(1.0, spans_at(row["text"], json.loads(row["spans"]))), name, split)


def toxic_passages(name: str, settings: Settings) -> Iterator[Example]:
    """The toxic spans corpus with its training and validation posts cut into passages.

    The unmarked ones are its only harmless text. Without them a model would take any comment on the news for abuse.
    """
    posts = [*toxic_posts(name, "train", settings), *toxic_posts(name, "validation", settings)]
    yield from without_hatecheck((part for post in posts if post.gold.spans for part in passages(post)), settings)
    yield from toxic_posts(name, "test", settings)


def passages(post: Example) -> Iterator[Example]:
    """A post in runs of whole sentences. A run is abusive if it has a marked word."""
    marked = {place for span in post.gold.spans or () for place in range(span.start, span.end)}
    ends = [end.end() for end in _SENTENCE_END.finditer(post.text)]
    start = 0
    while start < len(post.text):
        later = [end for end in ends if end > start]
        end = max((end for end in later if end - start <= PASSAGE), default=later[0])
        if text := post.text[start:end].rstrip():
            spans = spans_at(text, (place - start for place in marked))
            yield replace(post, text=text, gold=Annotation(float(bool(spans)), spans))
        start = end


def spans_at(text: str, positions: Iterable[int]) -> tuple[Span, ...]:
    """The spans that a corpus gives as the position of each marked character."""
    runs = [list(run) for inside, run in groupby(range(len(text)), set(positions).__contains__) if inside]
    return tuple(Span.of(text, run[0], run[-1] + 1) for run in runs)
