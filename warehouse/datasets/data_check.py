"""Counts what is odd about a data set before a model learns from it."""

from collections import defaultdict
from collections.abc import Sequence

from uncloak.warehouse.inputs.examples import text_key
from uncloak.warehouse.inputs.windows import Features
from uncloak.warehouse.records import Example


def check_data(examples: Sequence[Example], features: Features) -> dict[str, int]:
    """Counts of repeated texts, of long posts, and of gold spans that the tokens cannot express."""
    twins: dict[str, list[Example]] = defaultdict(list)
    gold_spans = absent = off_tokens = 0
    for example, windows in zip(examples, features.posts, strict=True):
        twins[text_key(example.text)].append(example)
        starts = {start for window in windows for start in window.starts[window.visible].tolist()}
        ends = {end for window in windows for end in window.ends[window.visible].tolist()}
        for span in example.gold.all_spans():
            gold_spans += 1
            absent += not span.located
            off_tokens += span.located and not (span.start in starts and span.end in ends)
    return {
        "texts_on_two_sides": sum(len({twin.split for twin in group}) > 1 for group in twins.values()),
        "texts_with_both_labels": sum(len({twin.gold.score for twin in group}) > 1 for group in twins.values()),
        "windowed_posts": sum(len(windows) > 1 for windows in features.posts),
        "gold_spans": gold_spans,
        "spans_not_in_text": absent,
        "spans_off_token_edges": off_tokens,
    }
