"""The fast tier at work: the student decides the posts that it is sure of, and passes the rest to the full model."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from uncloak.models.scoring.scorer import Margins, Scorer
from uncloak.models.thresholds import Thresholds
from uncloak.warehouse.inputs.windows import Features, Window
from uncloak.warehouse.records import Annotation, Array

AUDITED_CLEAR, AUDITED_FLAGGED = 200, 50
MOST_LOST, MOST_ADDED = 0.02, 0.05
"""Shares of the sample's flags. The promise is to lose no more than 3%, and the audit does not read every post."""


@dataclass(frozen=True)
class FastTier:
    """The limits within which the student is trusted."""

    flagged_margin: float
    clear_margin: float
    """The student decides a post if its margin reaches one of these, by whether it would flag it."""
    disagreement: float
    """The share of its decisions on validation posts that the full model would have made the other way."""
    item_margin: float = 0.0
    clear_item_margin: float = 0.0
    """The margin of the post's spans or quadruples must reach one of these too: the first if it would be flagged."""

    def trusts(self, flagged: bool, margins: Margins) -> bool:
        """Whether the student is sure enough of a post to decide it."""
        if flagged:
            return margins.post >= self.flagged_margin and margins.item >= self.item_margin
        return margins.post >= self.clear_margin and margins.item >= self.clear_item_margin


@dataclass(frozen=True)
class Audit:
    """What the full model made of a sample of the student's decisions."""

    checked: int
    disagreed: int
    passed: bool


class Decision(NamedTuple):
    """A post's annotation, and the tier that gave it."""

    annotation: Annotation
    tier: str


@dataclass(frozen=True)
class Cascade:
    """The full model, behind its student if it has one."""

    full: Scorer
    thresholds: Thresholds
    fast: tuple[Scorer, FastTier] | None = None

    def __call__(self, texts: Sequence[str], features: Features) -> list[Decision]:
        return self.stream([(texts, features)])

    def stream(self, chunks: Iterable[tuple[Sequence[str], Features]]) -> list[Decision]:
        """The decisions on the posts of all `chunks`, in order. Those passed on wait until they can fill all cores."""
        decisions: dict[int, Decision] = {}
        waiting: list[tuple[int, str, Sequence[Window]]] = []
        glyphs: Mapping[int, Array] = {}

        def decide_in_full() -> None:
            numbers, texts, posts = zip(*waiting, strict=True)
            annotations = self.full(texts, Features(posts, glyphs), self.thresholds)
            decisions.update(zip(numbers, (Decision(each, "full") for each in annotations), strict=True))
            waiting.clear()

        for texts, features in chunks:
            first, easy, glyphs = len(decisions) + len(waiting), self._easy(texts, features), features.glyphs
            decisions.update((first + post, Decision(guess, "fast")) for post, guess in easy.items())
            waiting += [(first + n, texts[n], features.posts[n]) for n in range(len(texts)) if n not in easy]
            if sum(len(window) for *_, post in waiting for window in post) >= self.full.hardware.workload:
                decide_in_full()
        if waiting:
            decide_in_full()
        return [decisions[number] for number in range(len(decisions))]

    def audit(self, texts: Sequence[str], features: Features) -> Audit | None:
        """Have the full model read the student's decisions that came closest to going the other way.

        Flags get lost there, and a uniform sample of a crawl would hold hardly any of them.
        """
        if not self.fast:
            return None
        student, tier = self.fast
        guesses, margins = student.with_margins(texts, features, self.thresholds)
        flagged = list(map(self.thresholds.flags, guesses))
        decided = [post for post in range(len(texts)) if tier.trusts(flagged[post], margins[post])]
        decided.sort(key=lambda post: margins[post].post)
        checked = [post for post in decided if not flagged[post]][:AUDITED_CLEAR]
        checked += [post for post in decided if flagged[post]][:AUDITED_FLAGGED]
        in_full = self.full([texts[post] for post in checked], features.take(checked), self.thresholds)
        second_opinions = zip(checked, map(self.thresholds.flags, in_full), strict=True)
        wrong = [post for post, full_flags in second_opinions if full_flags != flagged[post]]
        added = sum(flagged[post] for post in wrong)
        lost, flags = len(wrong) - added, sum(flagged)
        return Audit(len(checked), len(wrong), lost <= MOST_LOST * flags and added <= MOST_ADDED * flags)

    def _easy(self, texts: Sequence[str], features: Features) -> dict[int, Annotation]:
        if not self.fast:
            return {}
        student, tier = self.fast
        guesses = enumerate(zip(*student.with_margins(texts, features, self.thresholds), strict=True))
        return {post: guess for post, (guess, margin) in guesses if tier.trusts(self.thresholds.flags(guess), margin)}
