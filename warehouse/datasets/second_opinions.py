"""Model-labelled second opinions on the short comments of COLD and SWSR, reconciled with those corpora's labels.

COLD's labels reward a post for its topic, and SWSR's say only whether it is sexist. Neither gives the kind of abuse.
"""

import tomllib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from uncloak.warehouse.inputs.examples import text_key
from uncloak.warehouse.records import KINDS, Annotation, Example

FILE = Path(__file__).with_suffix(".toml")
CORPORA = ("cold", "swsr")
KEY_LENGTH = 10
SCORES = {"harmless": 0.0, "borderline": 0.5}


def reconciled(examples: Sequence[Example]) -> dict[int, Example]:
    """The posts that have a second opinion, by their place in `examples`. A test post keeps its corpus's label."""
    opinions = {key: label for label, keys in tomllib.loads(FILE.read_text("utf-8")).items() for key in keys.split()}
    return {
        place: replace(example, gold=reconcile(example.gold, opinion, graded=example.split == "train"))
        for place, example in enumerate(examples)
        if example.corpus in CORPORA
        and example.split != "test"
        and (opinion := opinions.get(text_key(example.text)[:KEY_LENGTH]))
    }


def reconcile(gold: Annotation, opinion: str, graded: bool) -> Annotation:
    """Plain abuse counts whatever the corpus says. Else the score is the mean of the two, rounded unless `graded`."""
    if opinion in KINDS:
        return replace(gold, score=1.0, kind=opinion)
    mean = replace(gold, score=((gold.score or 0) + SCORES[opinion]) / 2)
    return mean if graded else gold if mean.abusive else Annotation(0.0)
