"""Which columns of a row hold a post's fields."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from uncloak.warehouse.files.profiles import DEFAULT, Profile
from uncloak.warehouse.files.rows import compact_name, in_any_style

TEXT = tuple(in_any_style(DEFAULT.text))
ID = tuple(in_any_style(DEFAULT.id))

_OF_A_COMMENT = re.compile("comment|reply|评论|評論|回复|留言|b[iì]nh_lu[aậ]n")


@dataclass(frozen=True, slots=True)
class Columns:
    """A row's columns for each field. Where there are several, the first that holds a value counts."""

    texts: tuple[str, ...]
    title: str | None
    id: str | None
    id_scope: str | None
    source: str | None
    lang: str | None
    bio: str | None
    times: tuple[str, ...]
    authors: tuple[str, ...]
    threads: tuple[str, ...]
    parents: tuple[str, ...]
    urls: tuple[str, ...]

    @property
    def text(self) -> str | None:
        """The likeliest text column."""
        return _first(self.texts)


class Names:
    """A row's column names, to be looked up in any case style."""

    def __init__(self, names: Iterable[str]) -> None:
        exact = {name: name for name in names}
        self._spellings = {compact_name(name): name for name in exact} | exact

    def among(self, candidates: Iterable[str]) -> tuple[str, ...]:
        """The row's own spelling of each candidate that it has."""
        found = (self._spellings.get(name) or self._spellings.get(compact_name(name)) for name in candidates)
        return tuple(filter(None, found))


@lru_cache(maxsize=32)
def find_columns(names: tuple[str, ...], text: str | None = None, post_id: str | None = None) -> Columns:
    """The columns among `names` by their common names. `text` and `post_id` are names that the user gave."""
    return profile_columns(DEFAULT, Names(names), text, post_id)


def profile_columns(profile: Profile, names: Names, text: str | None = None, post_id: str | None = None) -> Columns:
    """The columns that `profile` names. The user's `text` and `post_id` come first, in the rows that have them."""
    given_text, given_id = (names.among([name] if name else []) for name in (text, post_id))
    texts, titles = given_text or names.among(profile.text), () if given_text else names.among(profile.title)
    ids, threads = names.among(profile.id), names.among(profile.thread)
    if profile.id == DEFAULT.id and texts and _OF_A_COMMENT.search(texts[0]):
        ids = tuple(name for name in ids if name not in threads)
    own_id = _first(given_id + ids)
    is_comment = any(name != own_id for name in threads) or _OF_A_COMMENT.search(f"{_first(texts)} {own_id}")
    if profile.title == DEFAULT.title and texts and is_comment:
        titles = ()  # Beside a comment, a title is that of the thread, and somebody else's words.
    return Columns(
        texts=texts,
        title=_first(titles),
        id=own_id,
        id_scope=_first(names.among(profile.id_scope)),
        source=_first(names.among(profile.source_column)),
        lang=_first(names.among(profile.lang)),
        bio=_first(names.among(profile.bio)),
        times=names.among(profile.time),
        authors=names.among(profile.author),
        threads=threads,
        parents=names.among(profile.parent),
        urls=names.among(profile.url),
    )


def _first(names: tuple[str, ...]) -> str | None:
    return names[0] if names else None
