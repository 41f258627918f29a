"""The records that pass between the layers. Offsets are half-open code points into the original text."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

from numpy.typing import NDArray

Array = NDArray[Any]
Output = Literal["labels", "spans", "quads"]
Split = Literal["train", "validation", "test"]

SPLIT_NAMES: tuple[Split, ...] = ("train", "validation", "test")
MAX_TEXT = 100_000
"""The most characters in a post."""
GENERATED = "generated"
"""The corpus of the posts that are made from frames."""
GROUPS = ("LGBTQ", "Region", "Sexism", "Racism", "others")
"""Target groups, in the order in which STATE ToxiCN most often writes them together."""
KINDS = ("threat", "group_attack", "insult", "swearing")
"""The kinds of abuse, the gravest first."""


@dataclass(frozen=True, slots=True)
class Span:
    """A stretch of a post. A gold string that does not occur in its post has both offsets at -1."""

    start: int
    end: int
    text: str
    score: float | None = None

    @classmethod
    def of(cls, text: str, start: int, end: int, score: float | None = None) -> Self:
        """The span of `text` between two offsets."""
        return cls(start, end, text[start:end], score)

    @property
    def located(self) -> bool:
        """Whether it occurs in its post."""
        return self.start >= 0

    def to_row(self) -> dict[str, Any]:
        """The record as the tables store it."""
        return {"start": self.start, "end": self.end, "text": self.text, "score": self.score}


@dataclass(frozen=True, slots=True)
class Quad:
    """Who is spoken of, what is said, against which groups, and whether it is hateful."""

    target: Span | None
    argument: Span
    groups: tuple[str, ...]
    hateful: bool | None
    score: float | None = None

    @classmethod
    def from_row(cls, row: Mapping[str, Any]) -> Self:
        """The record that `to_row` stored."""
        target = Span(**row["target"]) if row["target"] else None
        return cls(target, Span(**row["argument"]), tuple(row["groups"]), row["hateful"], row["score"])

    def to_row(self) -> dict[str, Any]:
        """The record as the tables store it."""
        places = {"target": self.target and self.target.to_row(), "argument": self.argument.to_row()}
        return places | {"groups": self.groups, "hateful": self.hateful, "score": self.score}


@dataclass(frozen=True, slots=True)
class Annotation:
    """Gold labels or a prediction. A part that the corpus or the model does not have is None."""

    score: float | None = None
    spans: tuple[Span, ...] | None = None
    quads: tuple[Quad, ...] | None = None
    kind: str | None = None
    """One of `KINDS`, for an abusive post."""
    groups: tuple[str, ...] | None = None
    """Those of `GROUPS` that an abusive post attacks."""

    @property
    def abusive(self) -> bool:
        """A gold label as yes or no. That of a training post can lie between the two."""
        return (self.score or 0) > 0.5

    @classmethod
    def from_row(cls, row: Mapping[str, Any]) -> Self:
        """The record that `to_row` stored."""
        spans, quads = row["spans"], row["quads"]
        return cls(
            row["score"],
            None if spans is None else tuple(Span(**span) for span in spans),
            None if quads is None else tuple(map(Quad.from_row, quads)),
            row["kind"],
            None if row["groups"] is None else tuple(row["groups"]),
        )

    def to_row(self) -> dict[str, Any]:
        """The record as the tables store it."""
        return {
            "score": self.score,
            "spans": self.spans and [span.to_row() for span in self.spans],
            "quads": self.quads and [quad.to_row() for quad in self.quads],
            "kind": self.kind,
            "groups": self.groups,
        }

    def all_spans(self) -> list[Span]:
        """Its own, and those of its quadruples."""
        return [*(self.spans or ()), *(s for quad in self.quads or () for s in (quad.target, quad.argument) if s)]

    def has(self, output: Output) -> bool:
        """Whether it holds that kind of output."""
        return {"labels": self.score, "spans": self.spans, "quads": self.quads}[output] is not None


@dataclass(frozen=True, slots=True)
class Example:
    """A labelled post. `split` is None until the corpus or the splitter has given it one."""

    text: str
    gold: Annotation
    corpus: str
    split: Split | None = None
    bio: str | None = None
    lang: str | None = None
    term: str | None = None
    group: str | None = None


class ExtraText(NamedTuple):
    """A text beyond the labelled posts; `VARIANTS` describes the fields."""

    example: Example
    kind: str
    origin: int | None = None


@dataclass(frozen=True, slots=True)
class Hit:
    """A lexicon entry found in a post."""

    start: int
    end: int
    text: str
    term: str
    categories: tuple[str, ...] = ()
    disguise: str | None = None

    def to_row(self) -> dict[str, Any]:
        """The record as the tables store it."""
        return {name: getattr(self, name) for name in self.__slots__}


@dataclass(frozen=True, slots=True)
class Entry:
    """One row of a lexicon; `LEXICONS` describes the fields."""

    term: str
    form: Literal["syllable", "word", "phrase", "allowed", "everyday", "always_flag"]
    lang: str
    source: str
    licence: str
    categories: tuple[str, ...] = ()
    definition: str | None = None
    hateful_count: int = 0
    total_count: int = 0
    kind: str | None = None
    ambiguous: bool | None = None
    spelling_of: str | None = None
