"""Cross-validates the dual encoder beside its text encoder alone, on model-written posts with biographies.

    python benchmarks/reclaim/biographies.py FILE.csv

FILE.csv gets the posts, in MultiPRIDE's format. A frame and its translations share a fold. In a third of the frames
the biography decides, and some attackers claim to belong. The proxy label is whether post or biography
speaks from inside the group.
"""

import argparse
import tomllib
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from random import Random
from typing import Any

import polars as pl

from uncloak.flows.commands.arguments import start
from uncloak.tasks.request import Request

AUTHORS = {
    "reclaimed": ["inside", "inside", "inside", "anyone"],
    "derogatory": ["outside", "outside", "anyone", "inside"],
    "either": ["inside", "inside", "outside", "anyone"],
}
"""The sort of biography in each post that is made from a frame."""
BACKBONE = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
BRIEFLY = [
    """stages=[
        {objective="text", trainable=["encoder", "head"], epochs=4, rate=1e-4, head_rate=1e-3},
        {objective="proxy", trainable=["user_encoder", "head"], epochs=2, rate=1e-4, head_rate=1e-3},
        {trainable=["head"], epochs=1, head_rate=1e-3},
        {trainable=["encoder", "user_encoder", "head"], epochs=2, rate=2.5e-5, head_rate=2.5e-4},
    ]""",
    "train.batch_size=16",
]
"""The paper's four stages, with fewer epochs at higher rates."""


def posts() -> Iterator[dict[str, Any]]:
    """The posts, the same in every run."""
    written, chance = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8")), Random(0)
    for (use, frames), (column, lang) in product(written["frames"].items(), enumerate(written["languages"])):
        for frame, author in product(frames, AUTHORS[use]):
            slurs = {slot: chance.choice(written[slot])[column] for slot in ("slur", "slurs")}
            phrases = [chance.choice(written["biographies"][sort])[column] for sort in (author, "anyone")]
            inside = author == "inside"
            yield {
                "text": frame[column].format(**slurs),
                "bio": ". ".join(chance.sample(phrases, 2)),
                "label": int(use == "reclaimed" or (use == "either" and inside)),
                "lang": lang,
                "proxy": int(use == "reclaimed" or inside),
                "group": frame[0],
            }


def main() -> None:
    """Write the posts, and print the cross-validation's summary."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("file", type=Path)
    file = parser.parse_args().file.resolve()
    pl.DataFrame(posts()).with_row_index("id").write_csv(file)
    start()
    from uncloak.flows.crossvalidate import cross_validate  # Prefect reads its settings when it is imported.

    print(cross_validate(Request("reclaim-paper", data=str(file), backbone=BACKBONE, overrides=BRIEFLY), folds=3))


if __name__ == "__main__":
    main()
