"""The outside suite: posts from elsewhere, on which models are measured and never trained.

Each set is cut in two. Recipes are chosen on the half `choose`, and figures are given on the half `report`.
"""

import csv
import io
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from uncloak.warehouse.datasets import english
from uncloak.warehouse.datasets.corpora import load_corpus
from uncloak.warehouse.datasets.downloads import csv_rows, fetch
from uncloak.warehouse.fingerprint import text_fingerprint
from uncloak.warehouse.inputs.examples import text_key
from uncloak.warehouse.records import Annotation, Example, Split
from uncloak.warehouse.settings import Settings

HALVES: dict[str, Split] = {"choose": "validation", "report": "test"}
MOST_CHARACTERS = 100_000
"""The most text of each label in each half. Larger samples would cost more time than they add certainty."""
TOXIC_SPANS, ENGLISH_HATECHECK = "toxic-spans", "english-hatecheck"
WHOLE = (TOXIC_SPANS, ENGLISH_HATECHECK)
"""Benchmarks with published figures. No sample is taken of them, and posts that differ only in spacing all count."""

_HARMLESS = Annotation(0.0)


def halved(name: str, text: str, gold: Annotation, shared_by: str, function: str | None = None) -> Example:
    """A post of the set `name`. Posts with the same `shared_by`, such as a thread's id, fall in the same half."""
    split: Split = "test" if int(text_fingerprint(shared_by), 16) % 2 else "validation"
    return Example(text, gold, name, split, group=function)


def sample_of(half: str, posts: Iterable[Example]) -> list[Example]:
    """A fixed, random sample of the distinct posts in one half of a set, taken of each label apart.

    A rare label thus keeps all its posts. Only macro F1 depends on the labels' shares, and HateCheck fits whole.
    """
    in_half = [post for post in posts if post.split == HALVES[half] and post.text.strip()]
    if all(post.corpus in WHOLE for post in in_half):
        return in_half
    distinct = {text_key(post.text): post for post in in_half}
    ordered = [distinct[key] for key in sorted(distinct)]  # Keys are hashes.
    sample = []
    characters: Counter[float | None] = Counter()
    for post in ordered:
        characters[post.gold.score] += len(post.text)
        if characters[post.gold.score] <= MOST_CHARACTERS:
            sample.append(post)
    return sample


def _sccd(settings: Settings) -> Iterator[Example]:
    """Whole Weibo threads, a quarter of them abusive."""
    for row in csv_rows(fetch("sccd", "datas/SCCD/train.csv", settings)):
        gold = Annotation(float(row["label"] == "CB"), groups=tuple(row["group category"].split()))
        yield halved("sccd", row["comment_content"], gold, row["post_id"])


def _weibo2018(settings: Settings) -> Iterator[Example]:
    """Ordinary Weibo posts. Nobody has labelled them for abuse, so a few flags are right."""
    for line in fetch("weibo2018", "data/weibo2018/train.txt", settings).read_text("utf-8").strip().split("\n"):
        post_id, _, text = line.split(",", 2)
        yield halved("weibo2018", text, _HARMLESS, post_id)


def _waimai(settings: Settings) -> Iterator[Example]:
    """Reviews of food deliveries, many of them angry."""
    for row in csv_rows(fetch("waimai", "datasets/waimai_10k/waimai_10k.csv", settings)):
        yield halved("waimai", row["review"], _HARMLESS, row["review"])


def _mandarin_hatecheck(settings: Settings) -> Iterator[Example]:
    """Templated cases, each of which tests one function of a model."""
    path = fetch("multilingual-hatecheck", "MHC Final Cases/hatecheck_cases_final_mandarin.csv", settings)
    for row in csv_rows(path):
        gold = Annotation(float(row["label_gold"] == "hateful"))
        yield halved("hatecheck", row["test_case"], gold, row["templ_id"], row["functionality"])


def _vihsd(settings: Settings) -> Iterator[Example]:
    """ViHSD's clean comments that are not in ViHOS, with the offensive posts of ViHOS's validation and test splits."""
    vihos = load_corpus("vihos", settings)
    known = {text_key(post.text) for post in vihos}
    for row in _zipped_rows(fetch("vihsd", "data/vihsd.zip", settings)):
        if row["label_id"] == "0" and text_key(text := row["free_text"]) not in known:
            yield halved("vihsd", text, _HARMLESS, text_key(text))
    for post in vihos:
        if post.gold.score and post.split != "train":
            yield Example(post.text, post.gold, "vihsd", post.split)


def _visfd(settings: Settings) -> Iterator[Example]:
    """Reviews of phones."""
    for row in _zipped_rows(fetch("visfd", "UIT-ViSFD.zip", settings)):
        yield halved("visfd", row["comment"], _HARMLESS, row["comment"])


def _english_hatecheck(settings: Settings) -> Iterator[Example]:
    """Templated cases. They are about hate, so they call plain insults and swearing harmless."""
    for row in english.hatecheck_cases(settings):
        gold = Annotation(float(row["label_gold"] == "hateful"))
        yield halved(ENGLISH_HATECHECK, row["test_case"].strip(), gold, row["templ_id"], row["functionality"])


def _dynahate(settings: Settings) -> Iterator[Example]:
    """Posts that people wrote to fool a classifier: the corpus's validation and test splits."""
    return (post for post in load_corpus("dynahate", settings) if post.split != "train")


def _toxic_spans(settings: Settings) -> Iterator[Example]:
    """Toxic comments on news, uncut: the trial and test posts of SemEval-2021's task 5."""
    for split in HALVES.values():
        yield from english.toxic_posts(TOXIC_SPANS, split, settings)


def _zipped_rows(path: Path) -> Iterator[dict[str, str]]:
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            if name.endswith(".csv") and not name.startswith("__MACOSX"):
                yield from csv.DictReader(io.StringIO(archive.read(name).decode("utf-8-sig"), newline=""))


SETS: dict[str, dict[str, Callable[[Settings], Iterator[Example]]]] = {
    "zh": {"sccd": _sccd, "weibo2018": _weibo2018, "waimai": _waimai, "hatecheck": _mandarin_hatecheck},
    "vi": {"vihsd": _vihsd, "visfd": _visfd},
    "en": {"hatecheck": _english_hatecheck, "dynahate": _dynahate, TOXIC_SPANS: _toxic_spans},
}
"""The reader of each set, by language and name."""
