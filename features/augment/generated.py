"""Generates labelled posts from a language's model-written frames. docs/generated-posts.md has the format."""

import re
import tomllib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random
from zlib import crc32

from uncloak.features.lang.gazetteer import Term, read_gazetteer
from uncloak.warehouse.records import GENERATED, GROUPS, KINDS, Annotation, Example, Span, Split

HARMLESS = "harmless"
ABUSIVE_SHARE = 0.47
VALIDATION_FRAMES = 12
"""One frame in so many is kept for validation."""
TERM_FRAME_WEIGHT = 3
"""A frame with a gazetteer slot is drawn so much more often, since it has a thousand terms to show."""
JOINED, WITH_ENDING = 0.4, 0.15
"""The chances that a frame is joined to a harmless clause, and that it gets one of the endings."""

_SLOT = re.compile(r"\{([^{}]*)\}")
_TERM_SLOT = re.compile(r"\{(nouns?|adjective|phrase|filler|slurs?)\}")
_MARK = re.compile("[⟦⟧]")
_CLAUSE_END = re.compile(r"[，。！？；,.!?;\n]+")


@dataclass(frozen=True)
class Frame:
    """A sentence with slots, and the labels of the posts that are made from it."""

    text: str
    kind: str
    groups: tuple[str, ...]

    @property
    def split(self) -> Split:
        """The split of all its posts, so that validation shares no frame with training."""
        return "train" if crc32(self.text.encode()) % VALIDATION_FRAMES else "validation"


class PostGenerator:
    """The frames, slots and gazetteer in a language's folder."""

    def __init__(self, folder: Path) -> None:
        self.frames = [
            Frame(text, table["kind"], tuple(table.get("groups", ())))
            for file in sorted(folder.glob("frames/*.toml"))
            for table in tomllib.loads(file.read_text("utf-8"))["frames"]
            for text in table["texts"]
        ]
        fillers = tomllib.loads((folder / "slots.toml").read_text("utf-8"))
        self._separators: list[str] = fillers["separators"]
        self._corrections: list[list[str]] = fillers.get("corrections", [])
        self._slots: dict[str, list[str]] = fillers["slots"]
        self.group_names = [(name, group) for group, names in fillers["groups"].items() for name in names]
        """Neutral names, each with its group."""
        self._terms: dict[str, list[Term]] = defaultdict(list)
        for term in read_gazetteer(folder):
            is_slur = term.kind == "group_attack" and term.use == "noun"
            self._terms["slur" if is_slur else term.use].append(term)

    def posts(self, count: int, split: Split, harmless_clauses: Sequence[str], seed: str) -> Iterator[Example]:
        """Posts from the frames of one split. Real clauses join both labels alike, so the frame is not the signal."""
        chance = Random(seed)
        frames = [frame for frame in self.frames if frame.split == split]
        harmless = [frame for frame in frames if frame.kind == HARMLESS]
        abusive = [frame for frame in frames if frame.kind != HARMLESS]
        abusive_count = round(count * ABUSIVE_SHARE)
        for frame in [*_dealt(abusive, abusive_count, chance), *_dealt(harmless, count - abusive_count, chance)]:
            marked, kind, groups = self._filled(frame, chance)
            separator = chance.choice(self._separators)
            if harmless_clauses and chance.random() < JOINED:
                parts = [marked, _MARK.sub("", chance.choice(harmless_clauses))]
                marked = separator.join(chance.sample(parts, 2))
            if chance.random() < WITH_ENDING:
                marked += separator.strip(",.，。") + chance.choice(self._slots["ending"])
            text, spans = _unmarked(marked)
            gold = Annotation(0.0, ()) if frame.kind == HARMLESS else Annotation(1.0, spans, None, kind, groups)
            yield Example(text, gold, GENERATED, split)

    def _filled(self, frame: Frame, chance: Random) -> tuple[str, str, tuple[str, ...]]:
        """The frame's text with its offending words in ⟦ ⟧, and its kind and groups, which its terms can add to."""
        kinds, groups = {frame.kind}, set(frame.groups)
        group_name, named_group = chance.choice(self.group_names)

        def fill(slot: re.Match[str]) -> str:
            name = slot[1]
            if "|" in name:
                return chance.choice(name.split("|"))
            if name == "group":
                groups.add(named_group)
                return group_name
            if name in self._slots:
                return chance.choice(self._slots[name])
            term = chance.choice(self._terms[name])
            kinds.add(term.kind)
            groups.update(term.groups)
            return f"⟦{term.term}⟧"

        text = " ".join(_SLOT.sub(fill, frame.text).split())
        for pattern, replacement in self._corrections:
            text = re.sub(pattern, replacement, text)
        gravest = next((kind for kind in KINDS if kind in kinds), HARMLESS)
        return text, gravest, tuple(group for group in GROUPS if group in groups)


def clauses(text: str) -> list[str]:
    """The clauses of a post that are about as long as a short comment."""
    return [clause.strip() for clause in _CLAUSE_END.split(text) if 10 <= len(clause.strip().encode()) <= 75]


def _dealt(frames: Sequence[Frame], count: int, chance: Random) -> list[Frame]:
    """So many frames from shuffled decks, so that each is used before any is used again."""
    deck = [frame for frame in frames for _ in range(TERM_FRAME_WEIGHT if _TERM_SLOT.search(frame.text) else 1)]
    dealt: list[Frame] = []
    while deck and len(dealt) < count:
        dealt += chance.sample(deck, len(deck))
    return dealt[:count]


def _unmarked(marked: str) -> tuple[str, tuple[Span, ...]]:
    """The text without its marks, and the stretches that the outermost ones enclosed."""
    text, depth, start = _MARK.sub("", marked), 0, 0
    spans = []
    for marks_before, mark in enumerate(_MARK.finditer(marked)):
        place = mark.start() - marks_before
        if mark[0] == "⟦":
            start = start if depth else place
            depth += 1
        else:
            depth -= 1
            if not depth and place > start:
                spans.append(Span.of(text, start, place))
    return text, tuple(spans)
