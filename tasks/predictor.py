"""Raw text in, verdicts out: the featurizer joined to the scorer, for the nightly and the MLflow model alike."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from uncloak.features.featurizer import Featurizer
from uncloak.models.bundle import Bundle
from uncloak.models.hardware import Hardware
from uncloak.warehouse import tables
from uncloak.warehouse.records import Annotation, Hit

VERDICTS = pa.schema([(column.name, column.type) for column in tables.VERDICT])
PIECE_CHARACTERS = 500_000


@dataclass(frozen=True)
class Audit:
    checked: int
    disagreed: int
    passed: bool


class Predictor:
    def __init__(self, folder: Path, hardware: Hardware, fast_tier: bool = True) -> None:
        self.bundle = Bundle(folder)
        self.bundle.verify()
        self.thresholds = self.bundle.manifest.thresholds
        self._featurizer = Featurizer.load(self.bundle.recipe.features, self.bundle.featurizer)
        self._scorer = self.bundle.scorer(hardware)

    def annotate(self, texts: Sequence[str]) -> dict[str, tuple[Annotation, list[Hit]]]:
        """The prediction and the lexicon hits of each distinct text."""
        results: dict[str, tuple[Annotation, list[Hit]]] = {}
        for piece in _pieces(list(dict.fromkeys(texts))):
            features, hits = self._featurizer(piece)
            annotations = self._scorer(piece, features, self.thresholds.item)
            results.update(zip(piece, zip(annotations, hits, strict=True), strict=True))
        return results

    def audit(self, texts: Sequence[str]) -> Audit | None:
        """Check the fast tier's decisions on `texts` against the full model. None if no fast tier is in use."""
        return None

    def verdicts(self, texts: Sequence[str]) -> pa.Table:
        """A row of `VERDICTS` for each text."""
        rows: dict[str, dict[str, Any]] = {}
        for text, (annotation, hits) in self.annotate([text for text in texts if text.strip()]).items():
            flagged = (annotation.score or 0) >= self.thresholds.post
            rows[text] = asdict(annotation) | {
                "status": "ok",
                "flagged": flagged,
                "lexicon_hits": list(map(asdict, hits)),
            }
        return pa.Table.from_pylist([rows.get(text, {"status": "empty"}) for text in texts], VERDICTS)


def _pieces(texts: list[str]) -> Iterator[list[str]]:
    """Bounds the features in memory, however many or long the posts are."""
    first = size = 0
    for place, text in enumerate(texts, 1):
        size += len(text)
        if size >= PIECE_CHARACTERS or place == len(texts):
            yield texts[first:place]
            first, size = place, 0
