"""Raw text in, verdicts out: the featurizer joined to the scorer, for the nightly and the MLflow model alike."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from uncloak.features.featurizer import Featurizer
from uncloak.features.matching.slurs import with_neutral_names
from uncloak.features.pool import FeaturizerPool, Post
from uncloak.features.text.markup import Reading
from uncloak.models.bundle import Bundle
from uncloak.models.hardware import Hardware
from uncloak.models.scoring.cascade import Audit
from uncloak.warehouse.inputs.windows import Features
from uncloak.warehouse.records import Annotation, Example, Hit, Span
from uncloak.warehouse.tables.scores import VERDICT

VERDICTS = pa.schema([(column.name, column.type) for column in VERDICT])
CHUNK_CHARACTERS = 20_000


class Prediction(NamedTuple):
    """What the model says of a text, the tier that said it, and the lexicon's hits."""

    annotation: Annotation
    tier: str
    hits: list[Hit]


class Predictor:
    """A bundle, loaded and ready to score. With `processes`, it forks so many to featurize for it."""

    def __init__(self, folder: Path, hardware: Hardware, fast_tier: bool = True, processes: int = 0) -> None:
        self.bundle = Bundle(folder)
        self.bundle.verify()
        self.thresholds = self.bundle.manifest.thresholds
        self._featurizer = Featurizer.load(self.bundle.recipe.features, self.bundle.featurizer)
        self._pool = FeaturizerPool(self._featurizer, processes)
        self._cascade = self.bundle.cascade(hardware, fast_tier)

    def predict(self, examples: Sequence[Example]) -> list[Annotation]:
        """What the model says of labelled posts."""
        posts = [(example.text, example.bio) for example in examples]
        predictions = self._predictions(posts)
        return [predictions[post].annotation for post in posts]

    def verdicts(self, texts: Sequence[str], bios: Sequence[str | None] | None = None) -> pa.Table:
        """`rows`, as a table of `VERDICTS`."""
        return pa.Table.from_pylist(self.rows(texts, bios), VERDICTS)

    def rows(self, texts: Sequence[str], bios: Sequence[str | None] | None = None) -> list[dict[str, Any]]:
        """The verdict on each text: on its author's own words, and on each quoted part alone."""
        posts = list(zip(texts, bios or [None] * len(texts), strict=True))
        readings = {text: self._featurizer.markup.read(text) for text in texts}
        wanted = [post for post in posts if readings[post[0]].own.text.strip()]
        if self.bundle.recipe.reclaims:
            hits = self._featurizer.matcher.hits([text for text, _ in wanted])
            wanted = [post for post, found in zip(wanted, hits, strict=True) if found]
            # Whether a slur is reclaimed depends on who says it, and a quoted author has no biography here.
            readings = {text: Reading(reading.own) for text, reading in readings.items()}
        quoted = [(part.text, None) for reading in readings.values() for part in reading.quoted]
        predictions = self._predictions([*wanted, *quoted])
        own = {post: predictions[post] for post in wanted}
        on_slurs = self._harmless_slurs(own) if self.bundle.recipe.reclaims else self._rests_on(own)
        return [self._row(post, readings[post[0]], predictions) | on_slurs.get(post, {}) for post in posts]

    def audit(self, texts: Sequence[str]) -> Audit | None:
        """A check of the fast tier's decisions on `texts` against the full model. None if no fast tier is in use."""
        if not self._cascade.fast:
            return None
        texts = [text for text in texts if text.strip()]
        chunks = self._pool.map(chunks_of([(text, None) for text in texts]))
        windows = [post for features, _ in chunks for post in features.posts]
        return self._cascade.audit(texts, Features(windows, self._featurizer.tables.glyphs))

    def close(self) -> None:
        """End the processes that featurize for it."""
        self._pool.close()

    def _predictions(self, posts: Sequence[Post]) -> dict[Post, Prediction]:
        distinct, hits = list(dict.fromkeys(posts)), list[list[Hit]]()

        def featurized() -> Iterator[tuple[Sequence[str], Features]]:
            chunks = chunks_of(distinct)
            for chunk, (features, found) in zip(chunks, self._pool.map(chunks), strict=True):
                hits.extend(found)
                yield [text for text, _ in chunk], features

        decisions = self._cascade.stream(featurized())
        predictions = {}
        for post, (annotation, tier), found in zip(distinct, decisions, hits, strict=True):
            annotation = self._featurizer.always_flag(annotation, found)
            if self._featurizer.reconcile:
                annotation, found = self._featurizer.reconcile(post[0], annotation, found)
            predictions[post] = Prediction(annotation, tier, found)
        return predictions

    def _rests_on(self, predictions: dict[Post, Prediction]) -> dict[Post, dict[str, list[str]]]:
        """That column for the flagged posts that pass with neutral names, but for threats and always-flag terms."""
        reworded = {}
        for post, (annotation, _, hits) in predictions.items():
            if self.thresholds.flags(annotation) and annotation.kind != "threat":
                text, slurs = with_neutral_names(post[0], hits, self.bundle.recipe.lang)
                if slurs and not self._featurizer.always_flag(Annotation(), hits).score:
                    reworded[post] = text, slurs
        again = self._predictions([(text, None) for text, _ in reworded.values()])
        return {
            post: {"rests_on": slurs}
            for post, (text, slurs) in reworded.items()
            if not self.thresholds.flags(again[text, None].annotation)
        }

    def _harmless_slurs(self, predictions: dict[Post, Prediction]) -> dict[Post, dict[str, list[str]]]:
        """That column for the posts that the model is sure of, also without a biography, which anyone can write."""
        if not (lift := self.bundle.recipe.dual.lift):
            return {}

        def is_sure(said: Prediction) -> bool:
            return (said.annotation.score or 0) >= max(lift, self.thresholds.post)

        sure = {post: said for post, said in predictions.items() if is_sure(said)}
        alone = self._predictions([(text, None) for text, bio in sure if bio and self.bundle.recipe.features.bio])
        return {
            post: {"harmless_slurs": [hit.text for hit in said.hits]}
            for post, said in sure.items()
            if is_sure(alone.get((post[0], None), said))
        }

    def _row(self, post: Post, reading: Reading, predictions: dict[Post, Prediction]) -> dict[str, Any]:
        text, has_words = post[0], bool(reading.own.text.strip())
        row: dict[str, Any] = {"status": "no_term" if has_words else "empty"}
        hits: list[Hit] = []
        if has_words and (own := predictions.get(post)):
            row = own.annotation.to_row() | {"status": "ok", "scored_by": own.tier}
            row["reclaimed" if self.bundle.recipe.reclaims else "flagged"] = self.thresholds.flags(own.annotation)
            hits += own.hits
        for part in reading.quoted:
            said = predictions[part.text, None]
            span = Span.of(text, *part.original(0, len(part.text)), said.annotation.score)
            row.setdefault("quoted", []).append(span.to_row() | {"flagged": self.thresholds.flags(said.annotation)})
            hits += part.hits_in(text, said.hits)
        if row["status"] == "ok" or reading.quoted:
            row["lexicon_hits"] = [hit.to_row() for hit in sorted(hits, key=lambda hit: hit.start)]
        return row


def chunks_of(posts: list[Post]) -> list[list[Post]]:
    """Runs of posts that bound the features in memory, however many or long the posts are."""
    chunks, first, size = [], 0, 0
    for place, (text, _) in enumerate(posts, 1):
        size += len(text)
        if size >= CHUNK_CHARACTERS or place == len(posts):
            chunks.append(posts[first:place])
            first, size = place, 0
    return chunks
