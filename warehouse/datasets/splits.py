"""Multi-dimensional stratified splitting (MDSS; SLAF, appendix A.3)."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.fingerprint import text_fingerprint
from uncloak.warehouse.inputs.examples import text_key
from uncloak.warehouse.inputs.recipe_sections import SplitSettings
from uncloak.warehouse.records import SPLIT_NAMES, Example, Split

SplitOrFold = TypeVar("SplitOrFold")


def stratum(example: Example) -> dict[str, str]:
    """The post's place in each dimension that its annotation has: five for quadruples, fewer otherwise."""
    gold, size = example.gold, len(example.text)
    place = {"hate": "hate" if gold.score else "non-hate"}
    if gold.quads is not None:
        groups = sorted({group for quad in gold.quads for group in quad.groups})
        place["hate"] = "+".join(sorted({"hate" if quad.hateful else "non-hate" for quad in gold.quads})) or "non-hate"
        place["labels"] = "multi" if len(groups) > 1 else "single"
        place["groups"] = "+".join(groups) or "none"
    if (items := gold.spans if gold.quads is None else gold.quads) is not None:
        place["density"] = "dense" if len(items) > 2 else "sparse"
    place["length"] = "short" if size <= 50 else "medium" if size <= 100 else "long"
    return place


def assign_splits(
    examples: Sequence[Example], settings: SplitSettings, earlier: Mapping[str, Split], mixed_in: Sequence[str] = ()
) -> list[Example]:
    """Give each post a split. Official splits stand, and `earlier` pins posts, by text key, to the split they had.

    No test split is carved out of a corpus that is only `mixed_in`, since no model is tested on it.
    """
    by_corpus: dict[str, list[Example]] = defaultdict(list)
    for example in examples:
        by_corpus[example.corpus].append(example)
    placed, untested = list[Example](), replace(settings, test=0, folds=0, fold=0)
    for name, posts in by_corpus.items():
        placed += _complete(posts, untested if name in mixed_in else settings, earlier)
    placed = _without_leaks(placed)
    for split in ("train", "validation"):
        if not any(example.split == split for example in placed):
            raise UncloakError(f"No distinct post is left for the {split} split. Add labelled posts.")
    return placed


def _complete(examples: list[Example], settings: SplitSettings, earlier: Mapping[str, Split]) -> list[Example]:
    """Carve the splits that the corpus lacks out of its training posts."""
    if settings.folds:
        folds = _mdss(examples, dict.fromkeys(range(settings.folds), 1 / settings.folds), settings.seed, {})
        examples = [
            replace(e, split="test" if f == settings.fold else None) for e, f in zip(examples, folds, strict=True)
        ]
    given = {example.split for example in examples}
    wanted: dict[Split, float] = {"validation": settings.validation, "test": settings.test}
    shares = {split: share for split, share in wanted.items() if split not in given}
    shares["train"] = 1 - sum(shares.values())
    splits = iter(_mdss([e for e in examples if e.split in (None, "train")], shares, settings.seed, earlier))
    return [replace(e, split=next(splits)) if e.split in (None, "train") else e for e in examples]


def _mdss(
    examples: list[Example], shares: Mapping[SplitOrFold, float], seed: int, earlier: Mapping[str, SplitOrFold]
) -> list[SplitOrFold]:
    """Walk the strata in order, dealing each group of duplicates to the split that is furthest below its share.

    Shortfalls carry over from one stratum to the next, so many tiny strata do not skew the totals by rounding.
    """
    texts = [text_key(example.text) for example in examples]
    keys = [f"group {e.group}" if e.group else text for e, text in zip(examples, texts, strict=True)]
    twins: dict[str, list[Example]] = defaultdict(list)
    for key, example in zip(keys, examples, strict=True):
        twins[key].append(example)
    splits = {key: earlier[text] for key, text in zip(keys, texts, strict=True) if earlier.get(text) in shares}

    def order(key: str) -> tuple[object, ...]:
        place = min(tuple(stratum(twin).values()) for twin in twins[key])
        return place, key not in splits, text_fingerprint(f"{seed}:{key}")

    owed = dict.fromkeys(shares, 0.0)
    for key in sorted(twins, key=order):
        for split, share in shares.items():
            owed[split] += share * len(twins[key])
        if key not in splits:
            splits[key] = max(owed, key=lambda name: owed[name])
        owed[splits[key]] -= len(twins[key])
    return [splits[key] for key in keys]


def _without_leaks(examples: list[Example]) -> list[Example]:
    """Where a text is in several splits, keep it only in the most held-out one. The test split never changes."""
    keys = [text_key(example.text) for example in examples]
    home: dict[str, Split] = {}
    for split in SPLIT_NAMES:  # Each is more held out than the one before, and overwrites it.
        home |= {key: split for key, example in zip(keys, examples, strict=True) if example.split == split}
    return [example for key, example in zip(keys, examples, strict=True) if example.split == home[key]]


def balance(examples: Sequence[Example]) -> dict[str, dict[str, float]]:
    """For each value of each dimension, and each single group, the percentage of each split's posts that has it."""
    sizes = Counter(example.split for example in examples)
    counts: dict[str, Counter[Split | None]] = defaultdict(Counter)
    for example in examples:
        rows = {f"{dimension}: {value}" for dimension, value in stratum(example).items()}
        for row in rows | {f"any: {group}" for quad in example.gold.quads or () for group in quad.groups}:
            counts[row][example.split] += 1
    return {row: {s: 100 * counts[row][s] / sizes[s] for s in SPLIT_NAMES if sizes[s]} for row in sorted(counts)}
