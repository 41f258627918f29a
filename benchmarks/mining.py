"""Hides a tenth of the word lists' terms at a time, and counts how many of them mining proposes again.

python benchmarks/mining.py --model zh-hate-toxicn --scores scores.parquet
"""

import argparse
import random
from pathlib import Path

import polars as pl

from uncloak.features.text.normalize import term_of
from uncloak.lexicon_builder.build.merge_lists import IDENTITY_TERMS
from uncloak.lexicon_builder.build.word_lists import public_list
from uncloak.lexicon_builder.mining.rank import NEW_TERMS, Miner
from uncloak.warehouse.datasets.corpora import load_corpus
from uncloak.warehouse.settings import Settings

FOLDS = 10
FEWEST_POSTS = 5


def score(model: str, texts: list[str], settings: Settings) -> pl.DataFrame:
    """The texts with the scores and flags of a registered model."""
    from uncloak.tasks.servers.environment import configure

    configure(settings)
    from uncloak.models.hardware import Hardware
    from uncloak.tasks.predictor import Predictor
    from uncloak.tasks.registry.versions import Registry

    registry = Registry(settings)
    hardware = Hardware.choose(settings.device, settings.precision)
    verdicts = Predictor(registry.bundle_folder(registry.resolve(model)), hardware).verdicts(texts)
    return pl.DataFrame(verdicts).select("score", "flagged", "spans", text=pl.Series(texts))


def main() -> None:
    """Print how many hidden terms mining finds, in each fold and in all."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="zh-hate-toxicn", help="scores the posts, unless --scores exists")
    parser.add_argument("--scores", type=Path, help="a Parquet file that keeps the scores between runs")
    parser.add_argument("--split", choices=("train", "test"), default="train")
    parser.add_argument("--seed", type=int, default=0)
    arguments, settings = parser.parse_args(), Settings.from_env()

    texts = [example.text for example in load_corpus("toxicn", settings) if example.split == arguments.split]
    if arguments.scores and arguments.scores.exists():
        posts = pl.read_parquet(arguments.scores)
        if posts["text"].to_list() != texts:
            parser.error(f"{arguments.scores} has other posts than the {arguments.split} split")
    else:
        posts = score(arguments.model, texts, settings)
        if arguments.scores:
            posts.write_parquet(arguments.scores)

    lists = (public_list(name, settings) for name in ("state-toxicn", "toxicn"))
    listed = {entry.term for entries in lists for entry in entries} - set(IDENTITY_TERMS)
    folded = list(map(term_of, texts))
    terms = sorted(term for term in listed if sum(term in text for text in folded) >= FEWEST_POSTS)
    random.Random(arguments.seed).shuffle(terms)

    # The corpus has no dates, so a term's growth plays no part.
    miner = Miner(posts.unique("text", maintain_order=True).with_columns(recent=True, weight=1.0))
    folds = [set(terms[fold::FOLDS]) for fold in range(FOLDS)]
    found = [len(hidden & set(miner.new_terms(listed - hidden)["term"])) for hidden in folds]
    print("By fold:", ", ".join(f"{count}/{len(hidden)}" for count, hidden in zip(found, folds, strict=True)))
    print(f"In the top {NEW_TERMS}: {sum(found)} of {len(terms)} hidden terms, {sum(found) / len(terms):.1%}")


if __name__ == "__main__":
    main()
