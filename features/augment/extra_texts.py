"""Makes the texts that training needs beyond the labelled posts: disguised copies, and texts for the fast tier."""

from collections.abc import Iterator, Sequence
from random import Random

from uncloak.features.augment.disguiser import Disguiser
from uncloak.features.lang.zh.shapes import Shapes
from uncloak.features.matching.matcher import Matcher
from uncloak.warehouse.inputs.recipe_sections import DisguiseSettings
from uncloak.warehouse.records import Annotation, Entry, Example, ExtraText

VERSION = 2
"""Part of the fingerprint of stored extra texts. Raise it when the same inputs would give others."""


def disguised_copies(
    examples: Sequence[Example], lexicon: Sequence[Entry], shapes: Shapes, lang: str, settings: DisguiseSettings
) -> Iterator[ExtraText]:
    """`copies` of each training post and one of each validation post; and a sample of test posts in every disguise."""
    disguiser, hits = Disguiser(lang, shapes), Matcher(lexicon).hits([example.text for example in examples])
    tested = [origin for origin, example in enumerate(examples) if example.split == "test"]
    tested = sorted(Random(0).sample(tested, min(len(tested), settings.sample)))
    for origin, example in enumerate(examples):
        chance = Random(example.text)  # A post keeps its copies when others are added.
        for _ in range({"train": settings.copies, "validation": settings.copies > 0}.get(example.split or "", 0)):
            kind = disguiser.any_kind(chance)
            yield ExtraText(disguiser.disguise(example, hits[origin], kind, chance), kind, origin)
    for kind in disguiser.disguise_kinds:
        chance = Random(kind)
        copies = [ExtraText(disguiser.disguise(examples[o], hits[o], kind, chance), kind, o) for o in tested]
        # Some kinds have nothing to work on, such as confusable letters in Chinese posts.
        if sum(copy.example.text != examples[o].text for copy, o in zip(copies, tested, strict=True)) > len(tested) / 4:
            yield from copies


def unlabelled(texts: Sequence[str], kind: str) -> Iterator[ExtraText]:
    """Texts without labels, for the full model to judge."""
    return (ExtraText(Example(text, Annotation(), kind), kind) for text in texts)


def splices(examples: Sequence[Example], copies: Sequence[ExtraText], count: int) -> Iterator[ExtraText]:
    """The start of one training post joined to the end of another: new text for the full model to judge."""
    chance = Random(0)
    pool = [ExtraText(example, "", origin) for origin, example in enumerate(examples) if example.split == "train"]
    pool += [copy for copy in copies if copy.example.split == "train"][::3]
    for _ in range(count):
        first, second = (chance.choice(pool).example.text for _ in range(2))
        yield from unlabelled([first[: _cut(first, chance)] + second[_cut(second, chance) :]], "splice")


def _cut(text: str, chance: Random) -> int:
    """After a space or a comma, if the text has any."""
    breaks = [place for place, character in enumerate(text, 1) if not character.isalnum()]
    return chance.choice([*breaks, chance.randint(1, len(text) or 1)])
