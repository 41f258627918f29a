"""The record that holds all that is particular to a language. docs/languages.md says how to add one."""

import re
import tomllib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path

import regex

from uncloak.features.lang.disguises import DisguiseKind
from uncloak.features.lang.zh.shapes import NO_SHAPES, Shapes
from uncloak.warehouse.records import Entry


class Evidence(IntEnum):
    """How strongly a text speaks for a language."""

    NONE = 0
    FAINT = 1
    """Enough where no other language is recognised."""
    LIKELY = 2
    PLAIN = 3
    """Enough to overrule a platform's language tag."""


@dataclass(frozen=True, eq=False)
class Language:
    """A language. The defaults suit one that is written in an alphabet, with spaces between its words."""

    code: str
    folder: Path
    """Where its word lists and identity probes are. Each file is optional."""
    since: int = 0
    """The featurizer's version that brought its rules for matching. Earlier models keep the defaults."""

    # Detection
    evidence: Callable[[str], Evidence] = lambda text: Evidence.NONE
    """For a post's words, in NFKC and lower case."""
    obvious: re.Pattern[str] | None = None
    """A quick path: a post that matches this whole is in the language."""
    romanized: Callable[[str], Iterable[str]] = lambda term: ()
    """How a listed term is typed in plain Latin letters."""
    lends_terms: bool = False
    """Whether posts in other languages use its terms, which are then only faint evidence."""

    words: Callable[[str], list[str]] = regex.compile(r"[\p{L}\p{M}\p{N}]+|.", regex.DOTALL).findall
    """The segmenter. Its words and what lies between them add up to the text."""
    plural: Callable[[str], str] | None = None
    """A term's plural, which is a hit of that term."""

    # Disguises
    disguises: Mapping[str, DisguiseKind] = field(default_factory=dict)
    """The kinds that training generates, beside those of all languages."""
    spellings: Callable[[str], Iterable[tuple[str, str]]] = lambda term: ()
    """Further spellings under which the matcher looks for a term, each with the name of its disguise."""
    masks_letters: bool = False
    """Whether its writers put a sign in place of each of several letters, as in f**k."""
    shapes: Callable[[Mapping[str, Sequence[Sequence[str]]]], Shapes] = lambda parts: NO_SHAPES
    """Its look-alike and split characters, given the parts of each."""

    # Guards
    is_everyday: Callable[[str, int, int, Entry], bool] = lambda text, start, end, entry: False
    """Whether `text[start:end]`, which matches the entry plainly or in disguise, is an ordinary word there."""
    drops_accents: bool = False
    """Whether whole posts are often typed without their accents."""
    has_double_letters: bool = True
    """If not, a doubled letter is already a stretched one."""

    @property
    def reclaimable(self) -> list[str]:
        """The lines of reclaimable.txt: the slurs that their targets also use of themselves."""
        return [line for line in self._read("reclaimable.txt").splitlines() if line and not line.startswith("#")]

    @property
    def identity_probes(self) -> list[str]:
        """Harmless posts that mention an identity: each template of identity_probes.toml with each identity."""
        probes = tomllib.loads(self._read("identity_probes.toml"))
        texts = (template.format(name) for template in probes.get("templates", ()) for name in probes["identities"])
        return [text[0].upper() + text[1:] for text in texts]

    def _read(self, name: str) -> str:
        path = self.folder / name
        return path.read_text("utf-8") if path.exists() else ""
