"""Raw text in, verdicts out: the featurizer joined to the scorer, for the nightly and the MLflow model alike."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import pyarrow as pa

from uncloak.features.featurizer import Featurizer
from uncloak.models.bundle import Bundle
from uncloak.models.hardware import Hardware
from uncloak.models.scoring.cascade import Audit
from uncloak.warehouse.inputs.windows import Features
from uncloak.warehouse.records import Annotation, Example, Hit
from uncloak.warehouse.tables.scores import VERDICT

VERDICTS = pa.schema([(column.name, column.type) for column in VERDICT])
PIECE_CHARACTERS = 70_000

Post = tuple[str, str | None]
"""Text and biography."""
T = TypeVar("T")


class Reading(NamedTuple):
    annotation: Annotation
    tier: str
    hits: list[Hit]


class Predictor:
    def __init__(self, folder: Path, hardware: Hardware, fast_tier: bool = True) -> None:
        self.bundle = Bundle(folder)
        self.bundle.verify()
        self.thresholds = self.bundle.manifest.thresholds
        self._featurizer = Featurizer.load(self.bundle.recipe.features, self.bundle.featurizer)
        self._cascade = self.bundle.cascade(hardware, fast_tier)

    def predict(self, examples: Sequence[Example]) -> list[Annotation]:
        """What the model says of labelled posts."""
        posts = [(example.text, example.bio) for example in examples]
        readings = self._read(posts)
        return [readings[post].annotation for post in posts]

    def verdicts(self, texts: Sequence[str], bios: Sequence[str | None] | None = None) -> pa.Table:
        """A row of `VERDICTS` for each text."""
        posts = list(zip(texts, bios or [None] * len(texts), strict=True))
        wanted = [post for post in posts if post[0].strip()]
        if self.bundle.recipe.reclaims:
            hits = self._featurizer.matcher.hits([text for text, _ in wanted])
            wanted = [post for post, found in zip(wanted, hits, strict=True) if found]
        rows = {post: self._row(reading) for post, reading in self._read(wanted).items()}
        unread = ({"status": "no_term"}, {"status": "empty"})
        return pa.Table.from_pylist([rows.get(post) or unread[not post[0].strip()] for post in posts], VERDICTS)

    def audit(self, texts: Sequence[str]) -> Audit | None:
        """Check the fast tier's decisions on `texts` against the full model. None if no fast tier is in use."""
        texts = [text for text in texts if text.strip()]
        return self._cascade.audit(texts, self._featurizer(texts)[0]) if self._cascade.fast else None

    def _read(self, posts: Sequence[Post]) -> dict[Post, Reading]:
        distinct, hits = list(dict.fromkeys(posts)), list[list[Hit]]()

        def featurize(piece: list[Post]) -> tuple[Sequence[str], Features]:
            texts, bios = zip(*piece, strict=True)
            features, found = self._featurizer(texts, bios)
            hits.extend(found)
            return texts, features

        decisions = self._cascade.stream(_one_ahead(featurize, _pieces(distinct)))
        return {
            post: Reading(*decision, found) for post, decision, found in zip(distinct, decisions, hits, strict=True)
        }

    def _row(self, reading: Reading) -> dict[str, Any]:
        return reading.annotation.to_row() | {
            "status": "ok",
            "reclaimed" if self.bundle.recipe.reclaims else "flagged": self.thresholds.flags(reading.annotation),
            "lexicon_hits": [hit.to_row() for hit in reading.hits],
            "scored_by": reading.tier,
        }


def _pieces(posts: list[Post]) -> Iterator[list[Post]]:
    """Bounds the features in memory, however many or long the posts are."""
    first = size = 0
    for place, (text, _) in enumerate(posts, 1):
        size += len(text)
        if size >= PIECE_CHARACTERS or place == len(posts):
            yield posts[first:place]
            first, size = place, 0


def _one_ahead(work: Callable[[list[Post]], T], pieces: Iterable[list[Post]]) -> Iterator[T]:
    """`map`, with the next piece worked on in a thread while the caller uses this one."""
    with ThreadPoolExecutor(1) as thread:
        pending: list[Future[T]] = []
        for piece in pieces:
            pending.append(thread.submit(work, piece))
            if len(pending) > 1:
                yield pending.pop(0).result()
        yield from (future.result() for future in pending)
