"""Disguise-aware matching on ToxiCloakCN's rewritings, which others wrote.

    python benchmarks/matching.py [--tuning]

The guards were tuned on rows 1, 4, 7, ... (`--tuning`). Rows 0, 3, 6, ... are the test rows of `toxicn-cloak`.
"""

import argparse

from uncloak.features.lang.zh.shapes import build_shapes
from uncloak.features.matching.matcher import Matcher
from uncloak.lexicon_builder.build.everyday import everyday_words
from uncloak.lexicon_builder.build.merge_lists import listed_terms, merged_and_counted
from uncloak.lexicon_builder.build.word_lists import character_parts
from uncloak.warehouse.datasets.corpora import cloak_rows, load_corpus
from uncloak.warehouse.inputs.recipe_sections import LexiconSettings
from uncloak.warehouse.settings import Settings


def main() -> None:
    """Print how many disguised terms are named rightly, and how many harmless posts get a hit."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tuning", action="store_true")
    first = 1 if parser.parse_args().tuning else 0
    settings = Settings.from_env()
    rows = cloak_rows("original", settings)
    originals = [text for text, _ in rows[first::3]]
    toxic = [gold.score for _, gold in rows[first::3]]
    held_out = {text for text, _ in rows[::3]} | set(originals)
    train = [e for e in load_corpus("toxicn", settings) if e.split == "train" and e.text not in held_out]
    lists = LexiconSettings(lists=("state-toxicn", "toxicn"), non_commercial=True)
    listed = [entry for entry in listed_terms(lists, "zh", "MIT", settings) if len(entry.term) > 1]
    terms = merged_and_counted(listed, train)
    shapes = build_shapes(character_parts(settings))
    matcher = Matcher([*terms, *everyday_words(terms, shapes, train, "zh", "toxicn", "MIT")], shapes)

    exact = Matcher(terms).hits(originals)
    for disguise in ("homophone", "emoji"):
        texts = [text for text, _ in cloak_rows(disguise, settings)[first::3]]
        named = []
        for original, text, before, after in zip(originals, texts, exact, matcher.hits(texts), strict=True):
            # Where the length is unchanged, so are the offsets. Elsewhere a term is changed if it is gone.
            for hit in before:
                aligned = disguise == "homophone" and len(text) == len(original)
                changed = text[hit.start : hit.end] != hit.text if aligned else hit.text not in text
                if changed:
                    named.append(any(h.term == hit.term and (h.start == hit.start or not aligned) for h in after))
        right = sum(named)
        print(f"{disguise}: right term for {right} of {len(named)} changed occurrences, {right / len(named):.1%}")
    for name, hits in (("exact", exact), ("through disguises", matcher.hits(originals))):
        harmless = [bool(found) for found, label in zip(hits, toxic, strict=True) if not label]
        print(f"non-toxic originals with a hit, {name}: {sum(harmless) / len(harmless):.1%} of {len(harmless)}")


if __name__ == "__main__":
    main()
