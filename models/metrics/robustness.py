"""How a model fares on disguised posts."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from uncloak.models.metrics.measures import HEADLINE, Metrics, measure
from uncloak.warehouse.records import Annotation, Example, ExtraText, Output

Predicted = tuple[Example, Annotation]


def robustness_table(
    output: Output,
    threshold: float,
    copies: Iterable[tuple[ExtraText, Annotation]],
    originals: Mapping[int | None, Predicted],
) -> dict[str, Metrics]:
    """A row for each kind of disguise, beside the same posts as they were written."""

    def quality(pairs: Sequence[Predicted]) -> Metrics:
        metrics = measure(output, [e for e, _ in pairs], [p for _, p in pairs], threshold, soft=False)
        return {name: metrics[name] for name in HEADLINE[output]}

    disguised, written = defaultdict(list), defaultdict(list)
    for (example, disguise, origin), prediction in copies:
        by_others = example.corpus != originals[origin][0].corpus
        row = f"{example.corpus}/{disguise}" if by_others else disguise
        disguised[row].append((example, prediction))
        written[row].append(originals[origin])
    table = {}
    for row, pairs in disguised.items():
        clean = {f"clean_{name}": value for name, value in quality(written[row]).items()}
        table[row] = {"posts": len(pairs), **quality(pairs), **clean}
    return table
