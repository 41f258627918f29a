"""The fast tier at work: the student decides the posts that it is sure of, and passes the rest to the full model."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from uncloak.models.scoring.scorer import Margins, Scorer
from uncloak.models.thresholds import Thresholds
from uncloak.warehouse.inputs.windows import Features, Window
from uncloak.warehouse.records import Annotation, Array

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
        return self.stream([(texts, features)])

    def stream(self, pieces: Iterable[tuple[Sequence[str], Features]]) -> list[Decision]:
        """For all posts of all `pieces`, in order. Those passed on wait until they can keep all cores busy."""
        decisions: dict[int, Decision] = {}
        waiting: list[tuple[int, str, Sequence[Window]]] = []
        glyphs: Mapping[int, Array] = {}

        def decide_in_full() -> None:
            numbers, texts, posts = zip(*waiting, strict=True)
            annotations = self.full(texts, Features(posts, glyphs), self.thresholds)
            decisions.update(zip(numbers, (Decision(each, "full") for each in annotations), strict=True))
            waiting.clear()

        for texts, features in pieces:
            first, easy, glyphs = len(decisions) + len(waiting), self._easy(texts, features), features.glyphs
            decisions.update((first + post, Decision(guess, "fast")) for post, guess in easy.items())
            waiting += [(first + n, texts[n], features.posts[n]) for n in range(len(texts)) if n not in easy]
            if sum(len(window) for *_, post in waiting for window in post) >= self.full.hardware.workload:
                decide_in_full()
        if waiting:
            decide_in_full()
        return [decisions[number] for number in range(len(decisions))]

    def audit(self, texts: Sequence[str], features: Features) -> Audit | None:
        """Fails if the tiers disagree three standard deviations more often than on validation posts, or than 1%."""
        if not self.fast:
            return None
        easy = self._easy(texts, features)
        checked, flags = list(easy)[:AUDITED], self.thresholds.flags
        in_full = self.full([texts[post] for post in checked], features.take(checked), self.thresholds)
        second_opinions = zip(checked, in_full, strict=True)
        disagreed = sum(flags(easy[post]) != flags(annotation) for post, annotation in second_opinions)
        expected = len(checked) * max(self.fast[1].disagreement, 0.01)
        return Audit(len(checked), disagreed, disagreed <= expected + 3 * expected**0.5 + 1)

    def _easy(self, texts: Sequence[str], features: Features) -> dict[int, Annotation]:
        if not self.fast:
            return {}
        student, tier = self.fast
        guesses = enumerate(zip(*student.with_margins(texts, features, self.thresholds), strict=True))
        return {post: guess for post, (guess, margin) in guesses if tier.trusts(self.thresholds.flags(guess), margin)}
