"""ToxiCloakCN's rewritings of posts, which others made to trip a model up. Nothing is trained on them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from uncloak.warehouse.datasets.corpora import cloak_rows
from uncloak.warehouse.records import Example, ExtraText
from uncloak.warehouse.settings import Settings


def toxicloak_copies(examples: Sequence[Example], settings: Settings) -> Iterator[ExtraText]:
    """One rewriting in each disguise for each held-out post of `toxicn-cloak`, found by the original's text.

    Some originals stand in several rows, each time rewritten anew. The rows of the test set are taken first.
    """
    held_out = [(n, e) for n, e in enumerate(examples) if e.corpus == "toxicn-cloak" and e.split != "train"]
    if not held_out:
        return
    rows_of = defaultdict(list)
    for row, (text, _) in sorted(enumerate(cloak_rows("original", settings)), key=lambda pair: pair[0] % 3):
        rows_of[text].append(row)
    paired = [(rows_of[e.text].pop(0), origin) for origin, e in held_out if rows_of[e.text]]
    for disguise in ("homophone", "emoji"):
        rewritten = cloak_rows(disguise, settings)
        for row, origin in sorted(paired):
            yield ExtraText(replace(examples[origin], text=rewritten[row][0], corpus="toxicloakcn"), disguise, origin)
