import random
from collections import Counter
from dataclasses import replace

import pytest

from uncloak.warehouse.datasets.splits import assign_splits, balance
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.inputs.examples import text_key
from uncloak.warehouse.inputs.recipe_sections import SplitSettings
from uncloak.warehouse.records import GROUPS, Annotation, Example, Quad, Span


def corpus(size, name="own"):
    chance, examples = random.Random(0), []
    for number in range(size):
        groups = [
            tuple(chance.sample(GROUPS, chance.choice([0, 0, 1, 1, 2]))) for _ in range(chance.choice([1, 1, 1, 3]))
        ]
        quads = tuple(Quad(None, Span(0, 1, "p"), each, bool(each)) for each in groups)
        text = f"post {number} " + "x" * chance.choice([5, 5, 60, 120])
        examples.append(Example(text, Annotation(float(any(groups)), quads=quads), name))
    return examples


def sides(examples):
    return {text_key(example.text): example.split for example in examples}


@pytest.mark.parametrize("seed", range(3))
def test_shares_and_strata_are_balanced(seed):
    placed = assign_splits(corpus(5000), SplitSettings(0.2, 0, seed), {})
    assert Counter(example.split for example in placed) == {"train": 4000, "validation": 1000}
    assert max(abs(shares["train"] - shares["validation"]) for shares in balance(placed).values()) < 1


def test_the_seed_decides_and_the_order_does_not():
    examples = corpus(300)
    first = sides(assign_splits(examples, SplitSettings(), {}))
    assert first == sides(assign_splits(examples[::-1], SplitSettings(), {}))
    assert first != sides(assign_splits(examples, SplitSettings(seed=1), {}))


def test_duplicates_stay_together():
    examples = corpus(200)
    placed = assign_splits(examples + [replace(e, text=f" {e.text.upper()}") for e in examples], SplitSettings(), {})
    assert len(placed) == 400
    assert [example.split for example in placed[:200]] == [example.split for example in placed[200:]]


def test_posts_keep_their_side_when_data_is_added():
    before = sides(assign_splits(corpus(500), SplitSettings(), {}))
    after = sides(assign_splits(corpus(1000), SplitSettings(), before))
    assert before.items() <= after.items()
    assert Counter(after.values())["validation"] == pytest.approx(200, abs=5)


def test_official_sides_stand_and_no_test_post_of_a_mix_is_trained_on():
    one = [replace(e, split="test" if place < 20 else "train") for place, e in enumerate(corpus(100, "one"))]
    two = [replace(e, split="test" if place >= 90 else "train") for place, e in enumerate(corpus(100, "two"))]
    placed = assign_splits(one + two, SplitSettings(), {})
    tested = [example for example in placed if example.split == "test"]
    assert tested == one[:20] + two[90:]
    assert not {e.text for e in tested} & {e.text for e in placed if e.split != "test"}


def test_too_few_posts():
    with pytest.raises(UncloakError, match="validation split"):
        assign_splits(corpus(1), SplitSettings(), {})
