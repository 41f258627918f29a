"""The fast tier at work: the student decides the posts that it is sure of, and passes the rest to the full model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from uncloak.models.scorer import Margins, Scorer
from uncloak.models.thresholds import Thresholds
from uncloak.warehouse.records import Annotation
from uncloak.warehouse.windows import Features

AUDITED = 200


@dataclass(frozen=True)
class FastTier:
    flagged_margin: float
    clear_margin: float
    """The student decides a post if its margin reaches one of these, by whether it would flag it."""
    disagreement: float
    """The share of its decisions on validation posts that the full model would have made the other way."""
    item_margin: float | None = None
    """And if that of its spans or quadruples reaches this. A bundle of format 2 holds them to the post's."""

    def trusts(self, flagged: bool, margins: Margins) -> bool:
        needed = self.flagged_margin if flagged else self.clear_margin
        return margins.post >= needed and margins.item >= (needed if self.item_margin is None else self.item_margin)


@dataclass(frozen=True)
class Audit:
    checked: int
    disagreed: int
    passed: bool


class Decision(NamedTuple):
    annotation: Annotation
    tier: str


@dataclass(frozen=True)
class Cascade:
    full: Scorer
    thresholds: Thresholds
    fast: tuple[Scorer, FastTier] | None = None

    def __call__(self, texts: Sequence[str], features: Features) -> list[Decision]:
        easy = self._easy(texts, features)
        hard = iter(self._in_full(texts, features, [post for post in range(len(texts)) if post not in easy]))
        return [
            Decision(easy[post], "fast") if post in easy else Decision(next(hard), "full") for post in range(len(texts))
        ]

    def audit(self, texts: Sequence[str], features: Features) -> Audit | None:
        """Fails if the tiers disagree three standard deviations more often than on validation posts, or than 1%."""
        if not self.fast:
            return None
        easy = self._easy(texts, features)
        checked, flags = list(easy)[:AUDITED], self.thresholds.flags
        second_opinions = zip(checked, self._in_full(texts, features, checked), strict=True)
        disagreed = sum(flags(easy[post]) != flags(annotation) for post, annotation in second_opinions)
        expected = len(checked) * max(self.fast[1].disagreement, 0.01)
        return Audit(len(checked), disagreed, disagreed <= expected + 3 * expected**0.5 + 1)

    def _easy(self, texts: Sequence[str], features: Features) -> dict[int, Annotation]:
        if not self.fast:
            return {}
        student, tier = self.fast
        guesses = enumerate(zip(*student.with_margins(texts, features, self.thresholds), strict=True))
        return {post: guess for post, (guess, margin) in guesses if tier.trusts(self.thresholds.flags(guess), margin)}

    def _in_full(self, texts: Sequence[str], features: Features, posts: list[int]) -> list[Annotation]:
        return self.full([texts[post] for post in posts], features.take(posts), self.thresholds)
