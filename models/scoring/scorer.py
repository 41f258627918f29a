"""The one scorer: runs any family over windows, and merges them into posts."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, NamedTuple

import torch

from uncloak.models.encoders.batch import Batch, scoring_batches
from uncloak.models.families.base import Family
from uncloak.models.hardware import Hardware
from uncloak.models.thresholds import Thresholds, logit
from uncloak.warehouse.inputs.windows import Features
from uncloak.warehouse.records import Annotation

Evidence = Sequence[Sequence[Any]]
"""For each post, the family's evidence from each of its windows."""


class Margins(NamedTuple):
    """How far, in the network's logits, a post's decisions are from going the other way."""

    post: float
    item: float
    """That of the least sure decision on a span or a quadruple."""


@dataclass(frozen=True)
class Scorer:
    """A model on its hardware, which turns features into annotations."""

    model: Family
    hardware: Hardware

    def evidence(self, features: Features) -> Evidence:
        """The model's evidence for each post. Windows run in batches of similar length."""
        windows = [window for post in features.posts for window in post]
        lengths = [len(window) for window in windows]
        plan = list(scoring_batches(lengths, self.hardware.batch_tokens(sum(lengths))))

        def run(chosen: list[int]) -> Sequence[Any]:
            with torch.no_grad(), self.hardware.autocast():
                return self._run(Batch([windows[index] for index in chosen], features.glyphs, self.hardware.device))

        self.model.eval()
        found = dict(zip(chain(*plan), chain(*self.hardware.map(run, plan)), strict=True))
        in_order = map(found.get, range(len(windows)))
        return [list(islice(in_order, len(post))) for post in features.posts]

    def _run(self, batch: Batch) -> Sequence[Any]:
        try:
            return self.model.evidence(self.model(batch), batch)
        except torch.OutOfMemoryError:
            if len(batch.windows) == 1:
                raise
        return [evidence for half in batch.halves() for evidence in self._run(half)]

    def decode(
        self, texts: Sequence[str], features: Features, evidence: Evidence, thresholds: Thresholds
    ) -> list[Annotation]:
        """Each post's annotation, with its calibrated score."""
        annotations = []
        for post in zip(texts, features.posts, evidence, strict=True):
            raw = self.model.decode(*post, thresholds.item)
            annotation = Annotation(thresholds.calibrated(raw.score or 0), raw.spans, raw.quads)
            annotations.append(self.model.explain(annotation, *post) if thresholds.flags(annotation) else annotation)
        return annotations

    def __call__(self, texts: Sequence[str], features: Features, thresholds: Thresholds) -> list[Annotation]:
        return self.decode(texts, features, self.evidence(features), thresholds)

    def with_margins(
        self, texts: Sequence[str], features: Features, thresholds: Thresholds
    ) -> tuple[list[Annotation], list[Margins]]:
        """Each post's annotation, and how far its decisions are from going the other way."""
        evidence = self.evidence(features)
        annotations = self.decode(texts, features, evidence, thresholds)
        return annotations, [
            Margins(
                abs(logit(annotation.score or 0) - logit(thresholds.post)) / thresholds.slope,
                self.model.item_margin(windows, found, thresholds.item),
            )
            for annotation, windows, found in zip(annotations, features.posts, evidence, strict=True)
        ]
