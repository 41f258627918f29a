"""Gathers what a `reclaim` model learns from: posts with a slur, which score 1 if it is not derogatory."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from uncloak.features.augment.generated import VALIDATION_FRAMES, clauses
from uncloak.features.matching.matcher import Matcher
from uncloak.lexicon_builder.build.reclaimable import listed_slurs
from uncloak.models.recipes.schema import Recipe
from uncloak.tasks.prepare import mix
from uncloak.warehouse.datasets.corpora import CORPORA
from uncloak.warehouse.records import Annotation, Example, Split

LONGEST = 280
"""The most characters in a post that is taken from a corpus of hate. A longer one seldom has its label for the slur."""
MOST_REPEATS = 2
"""A model would learn a post by heart that is repeated more often."""

_SLUR_SLOT = re.compile(r"slurs?\}")


def slur_uses(examples: Sequence[Example], lang: str) -> list[Example]:
    """The posts of corpora about slurs as they are, and those of corpora about hate that have a slur, relabelled."""
    about_slurs = {name for name, corpus in CORPORA.items() if corpus.reclaim}
    others = [example for example in examples if example.corpus not in about_slurs and len(example.text) <= LONGEST]
    hits = Matcher(listed_slurs(lang)).hits([example.text for example in others])
    return [example for example in examples if example.corpus in about_slurs] + [
        replace(example, gold=Annotation(float(not example.gold.score)))
        for example, found in zip(others, hits, strict=True)
        if found
    ]


def mixed(examples: Sequence[Example], recipe: Recipe) -> list[Example]:
    """The share of each source that its weight asks for, with its rarer label repeated, and the generated posts."""
    kept = mix.mixed(examples, replace(recipe, mix=replace(recipe.mix, generated=0)))
    return [*kept, *_repeats(kept), *(_generated(kept, recipe) if recipe.mix.generated else ())]


def _repeats(examples: Sequence[Example]) -> Iterator[Example]:
    """Training posts of each public corpus's rarer label, to bring it nearer to the other.

    One corpus is mostly harmless and another mostly hateful, so a model would else learn to tell the corpora apart.
    """
    by_corpus: dict[str, tuple[list[Example], list[Example]]] = defaultdict(lambda: ([], []))
    for example in examples:
        if example.split == "train" and example.corpus in CORPORA:
            by_corpus[example.corpus][bool(example.gold.score)].append(example)
    for labels in by_corpus.values():
        rarer, commoner = sorted(labels, key=len)
        yield from (rarer * MOST_REPEATS)[: len(commoner) - len(rarer)]


def _generated(examples: Sequence[Example], recipe: Recipe) -> Iterator[Example]:
    """Posts from the frames that have a slur. Harmless real clauses join both labels, so one attack outweighs them."""
    generator = mix.post_generator(recipe.lang)
    hits = Matcher(listed_slurs(recipe.lang)).hits([frame.text for frame in generator.frames])
    generator.frames = [
        frame for frame, found in zip(generator.frames, hits, strict=True) if found or _SLUR_SLOT.search(frame.text)
    ]
    counts: dict[Split, int] = {"train": recipe.mix.generated, "validation": recipe.mix.generated // VALIDATION_FRAMES}
    for split, count in counts.items():
        harmless = [part for e in examples if e.split == split and e.gold.score for part in clauses(e.text)]
        yield from slur_uses(list(generator.posts(count, split, harmless, split)), recipe.lang)
