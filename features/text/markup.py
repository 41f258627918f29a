"""The one reading of a post's markup, for routing, matching and the models. docs/markup.md describes it."""

import html
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import emoji
import regex

from uncloak.features.text.normalize import Aligned

MarkupTables = Mapping[str, Mapping[str, str]]
"""The contents of markup.toml."""

_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Bopomofo}\u3000-\u303f\uff00-\uffef]")
_WORD = regex.compile(r"[\p{L}\p{N}\p{Extended_Pictographic}]")
_ACCENTED = regex.compile(r"(?![a-zA-ZđĐ])[\p{Latin}\p{Mn}]")
_SYLLABLE_START = regex.compile(r"(?r)(?:ngh?|[cgknpt]h|tr|gi|qu|[b-df-hj-np-tv-z])?[aeiouy]{0,2}$", regex.IGNORECASE)
_RUN_ON_HANDLE = regex.compile(r"@(?!\p{Lu}\p{Ll}{1,6}$)[\w.-]*?(?=(?![a-z])[\p{Ll}\p{Mn}]++$)")


class Reading(NamedTuple):
    """A post without its markup: the author's own words, and each part that quotes someone else."""

    own: Aligned
    quoted: Sequence[Aligned] = ()


class _Piece(NamedTuple):
    """A stretch of a post. Its kind is "text", or the name of the rule that it matches."""

    kind: str
    start: int
    end: int


class Markup:
    """A reader of posts. Without tables it takes every post as it is, as recipes without `features.markup` do."""

    def __init__(self, tables: MarkupTables | None) -> None:
        self.tables = tables
        self._sign = re.compile(tables["quick"]["sign"]) if tables else None
        if not tables:
            return
        rules = "|".join(f"(?P<{kind}>{rule})" for kind, rule in tables["rules"].items())
        for name, part in reversed(list(tables["parts"].items())):
            rules = rules.replace("{{" + name + "}}", part)
        self._rules = regex.compile(rules, regex.VERBOSE | regex.IGNORECASE)
        self._packs, self._codes, self._short_codes = (
            frozenset(tables["emoji"][name].split()) for name in ("packs", "codes", "short_codes")
        )

    def read(self, text: str) -> Reading:
        """The words of a post, with offsets into `text`. Time is linear in its length."""
        if self._sign is None or not self._sign.search(text.lower()):
            return Reading(Aligned.unchanged(text))
        pieces = list(self._pieces(text))
        if all(piece.kind == "text" for piece in pieces):
            return Reading(Aligned.unchanged(text))
        own, *quoted = (_words(text, part) for part in _parts(text, pieces))
        if not _WORD.search(own.text) and quoted and not any(piece.kind == "repost" for piece in pieces):
            return Reading(_words(text, pieces))  # A quote with no source and no answer is the author's own.
        return Reading(own, [part for part in quoted if part.text])

    def _pieces(self, text: str) -> Iterator[_Piece]:
        """The whole post, cut into text and markup."""
        done = position = 0
        while match := self._rules.search(text, position):
            kind, (start, end) = str(match.lastgroup), match.span()
            if kind in ("link", "handle"):
                end = _before_run_on_word(text, start, end)
            if (kind == "emoji_code" and not self._is_emoji(match[0])) or end <= start:
                position = start + 1
                continue
            if done < start:
                yield _Piece("text", done, start)
            yield _Piece(kind, start, end)
            done = position = end
        if done < len(text):
            yield _Piece("text", done, len(text))

    def _is_emoji(self, code: str) -> bool:
        name = code[1:-1].lower()
        if code[0] == ":":
            return name in self._short_codes
        pack, _, in_pack = name.partition("_")
        # Bilibili writes [pack_name], and Xiaohongshu [nameR].
        return not self._codes.isdisjoint((name, name.removesuffix("r"), in_pack if pack in self._packs else name))


@cache
def current_markup() -> Markup:
    """The reading that routing, lexicon building and newly trained models use."""
    tables = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
    names = {name for about in emoji.EMOJI_DATA.values() for name in (about["en"], *about.get("alias", ()))}
    tables["emoji"]["short_codes"] += " " + " ".join(sorted(n.strip(":").lower() for n in names if "skin" not in n))
    return Markup(tables)


def _before_run_on_word(text: str, start: int, end: int) -> int:
    """Where a link or a handle ends, if an accented word is run on after it: that word's first letters are not its."""
    if run_on := _RUN_ON_HANDLE.match(text, start, end):
        end = run_on.end()
    if _ACCENTED.match(text, end) and (first_letters := _SYLLABLE_START.search(text, max(start, end - 5), end)):
        return first_letters.start()
    return end


def _parts(text: str, pieces: Sequence[_Piece]) -> list[list[_Piece]]:
    """The pieces of the author's own words, and then those of each quoted part."""
    own: list[_Piece] = []
    parts, current = [own], own
    closing = _closing_tags(pieces)
    closes_at, in_quoted_line, last_quoted_line = -1, False, -1
    for number, piece in enumerate(pieces):
        if number <= closes_at:
            current.append(piece)
            current = own if number == closes_at else current
        elif piece.kind == "repost" or (current is own and (number in closing or piece.kind == "quote_line")):
            own.append(piece)
            closes_at, in_quoted_line = closing.get(number, -1), piece.kind == "quote_line"
            if not (in_quoted_line and last_quoted_line == piece.start):
                parts.append([])
            current = parts[-1]
            current.append(piece)
        elif in_quoted_line and piece.kind == "line_break":
            current, in_quoted_line, last_quoted_line = own, False, piece.end
        elif in_quoted_line and (line_end := text.find("\n", piece.start, piece.end)) >= 0:
            current.append(piece._replace(end=line_end))
            own.append(piece._replace(start=line_end))
            current, in_quoted_line, last_quoted_line = own, False, line_end + 1
        else:
            current.append(piece)
    return parts


def _closing_tags(pieces: Sequence[_Piece]) -> dict[int, int]:
    """For each tag that opens a quote, the one that closes it. A quote that is never closed is none."""
    closing, opened = {}, []
    for number, piece in enumerate(pieces):
        if piece.kind == "quote_start":
            opened.append(number)
        elif piece.kind == "quote_end" and opened:
            closing[opened.pop()] = number
    return closing


def _words(text: str, pieces: Sequence[_Piece]) -> Aligned:
    """The text among `pieces`. Markup and the spaces around it leave one space, or none inside a word or in Chinese."""
    characters: list[str] = []
    starts: list[int] = []
    ends: list[int] = []
    space, parted = "", False
    for kind, start, end in pieces:
        if kind not in ("text", "entity"):
            parted |= kind != "style"
            continue
        written = text[start:end]
        meant = html.unescape(re.sub("^&(?:amp;)+(?=.)", "&", written)) if kind == "entity" else written
        words = meant.strip()
        lead = len(meant) - len(meant.lstrip())
        space += meant[:lead]
        if not words:
            continue
        if characters and (space or (parted and not _UNSPACED.search(characters[-1][-1] + words[0]))):
            characters.append("\n" if "\n" in space else " ")
            starts.append(ends[-1])
            ends.append(ends[-1])
        characters.append(words)
        if meant == written:
            starts += range(start + lead, start + lead + len(words))
            ends += range(start + lead + 1, start + lead + len(words) + 1)
        else:
            starts += [start] * len(words)
            ends += [end] * len(words)
        space, parted = meant[lead + len(words) :], False
    return Aligned("".join(characters), starts, ends)
