"""ToxiCloakCN's rewritings of posts, which others made to trip a model up. Nothing is trained on them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from uncloak.warehouse.datasets.corpora import cloak_rows
from uncloak.warehouse.records import Example, ExtraText
from uncloak.warehouse.settings import Settings


def toxicloak_copies(examples: Sequence[Example], settings: Settings) -> Iterator[ExtraText]:
    """The rewritings of the held-out posts of `toxicn-cloak`, each paired with its original by the text."""
    held_out = {
        example.text: origin
        for origin, example in enumerate(examples)
        if example.corpus == "toxicn-cloak" and example.split != "train"
    }
    if not held_out:
        return
    originals = cloak_rows("original", settings)
    for disguise in ("homophone", "emoji"):
        for (original, _), (text, _) in zip(originals, cloak_rows(disguise, settings), strict=True):
            if (origin := held_out.get(original)) is not None:
                yield ExtraText(replace(examples[origin], text=text, corpus="toxicloakcn"), disguise, origin)
