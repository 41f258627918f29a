"""Measures the parts that need real corpora but no trained model: routing, MDSS and the quadruple grid.

python benchmarks/corpus_checks.py
"""

import argparse
from collections import Counter
from collections.abc import Sequence

from uncloak.features.featurizer import Featurizer
from uncloak.features.lang.routing import detect_language
from uncloak.features.lang.zh.shapes import NO_SHAPES
from uncloak.features.text.letters import without_accents
from uncloak.features.tokens.tokenizer import Tokenizer
from uncloak.models.families.slaf import grid as quad_grid
from uncloak.models.metrics.measures import LEVELS
from uncloak.models.recipes.load import load_recipe
from uncloak.warehouse.datasets.corpora import load_corpus
from uncloak.warehouse.datasets.downloads import csv_rows, fetch
from uncloak.warehouse.datasets.splits import assign_splits, balance
from uncloak.warehouse.inputs.recipe_sections import SplitSettings
from uncloak.warehouse.records import Example
from uncloak.warehouse.settings import Settings


def routing(settings: Settings) -> None:
    """Print the share of each corpus that is routed to a language."""
    vihos = [example.text for example in load_corpus("vihos", settings) if example.split == "test"]
    cold = [example.text for example in load_corpus("cold", settings) if example.split == "test"]
    english = [row["test_case"] for row in csv_rows(fetch("hatecheck", "test_suite_cases.csv", settings))]
    for name, texts, lang in (
        ("ViHOS test", vihos, "vi"),
        ("ViHOS test without accents", list(map(without_accents, vihos)), "vi"),
        ("COLD test", cold, "zh"),
        ("English HateCheck", english, "vi"),
    ):
        print(f"{name}: {sum(detect_language(text) == lang for text in texts) / len(texts):.2%} routed to {lang}")


def mdss(examples: Sequence[Example]) -> None:
    """Print how evenly five seeds split the posts."""
    for seed in range(5):
        placed = [e for e in assign_splits(examples, SplitSettings(seed=seed), {}) if e.split != "test"]
        share = sum(example.split == "validation" for example in placed) / len(placed)
        gap = max(abs(shares["train"] - shares["validation"]) for shares in balance(placed).values())
        print(f"MDSS seed {seed}: {share:.2%} in validation, largest gap between the splits {gap:.2f} points")


def grid_round_trip(examples: Sequence[Example]) -> None:
    """Print how many gold quadruples survive being encoded as a grid and decoded."""
    recipe, item = load_recipe("zh-quads"), LEVELS["quadruple"]
    featurize = Featurizer.learn(recipe.features, Tokenizer(recipe.backbone, recipe.features), [], NO_SHAPES, ["中"])
    total = recovered = invented = 0
    for example, windows in zip(examples, featurize([e.text for e in examples])[0].posts, strict=True):
        quads = example.gold.quads or ()
        found = [quad_grid.candidates(quad_grid.to_grid(quad_grid.encode(w, quads), len(w)), w) for w in windows]
        gold = Counter(map(item, quads))
        decoded = Counter(map(item, quad_grid.select(example.text, windows, found, 0.5)))
        total += gold.total()
        recovered += (gold & decoded).total()
        invented += (decoded - gold).total()
    print(f"Grid: {recovered:,} of {total:,} gold quadruples recovered ({recovered / total:.2%}), {invented} invented")


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter).parse_args()
    settings = Settings.from_env()
    routing(settings)
    state = load_corpus("state-toxicn", settings)
    mdss(state)
    grid_round_trip([example for example in state if example.split == "train"])
