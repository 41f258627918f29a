"""The one scorer: runs any family over windows, and merges them into posts."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import torch

from uncloak.models.batching import Batch, scoring_batches
from uncloak.models.family import Family
from uncloak.models.hardware import Hardware
from uncloak.warehouse.records import Annotation
from uncloak.warehouse.windows import Features


@dataclass(frozen=True)
class Thresholds:
    post: float = 0.5
    item: float = 0.5
    """For a span's units, or a quadruple."""
    slope: float = 1.0
    shift: float = 0.0
    """A post's score is sigmoid(slope * logit + shift) of what the network says. `post` applies to that score."""


@dataclass(frozen=True)
class Scorer:
    model: Family
    hardware: Hardware

    def evidence(self, features: Features) -> list[list[Any]]:
        """For each post, the family's evidence from each of its windows."""
        windows = [window for post in features.posts for window in post]
        found: list[Any] = [None] * len(windows)
        self.model.eval()
        with torch.no_grad(), self.hardware.autocast():
            for chosen in scoring_batches([len(window) for window in windows], self.hardware.token_budget):
                batch = Batch([windows[index] for index in chosen], features.glyphs, self.hardware.device)
                for index, evidence in zip(chosen, self.model.evidence(self.model(batch), batch), strict=True):
                    found[index] = evidence
        in_order = iter(found)
        return [list(islice(in_order, len(post))) for post in features.posts]

    def decode(
        self, texts: Sequence[str], features: Features, evidence: Sequence[Sequence[Any]], threshold: float
    ) -> list[Annotation]:
        return [self.model.decode(*post, threshold) for post in zip(texts, features.posts, evidence, strict=True)]

    def __call__(self, texts: Sequence[str], features: Features, threshold: float) -> list[Annotation]:
        return self.decode(texts, features, self.evidence(features), threshold)
