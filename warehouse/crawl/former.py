"""The source, id, text and biography that release 0.3.1 gave a row.

Posts and tombstones that it stored are known by these, so the names here never change.
"""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from uncloak.warehouse.files.rows import cell_text, exact_id
from uncloak.warehouse.fingerprint import text_fingerprint

_TEXT = ("text", "content", "rawcontent", "comment_text", "content_text", "desc", "正文", "微博正文")
_OVERRULED_BY = {"content": "rawcontent", "desc": "content_text"}
_ID = ("id", "comment_id", "cid", "微博id", "post_id", "note_id", "aweme_id", "content_id")
_BIO = ("bio", "author.description", "user.rawdescription")
_PLATFORMS = {
    "weibo": ("正文", "微博正文"),
    "twitter": ("rawcontent", "author.description"),
    "youtube": ("cid",),
    "facebook": ("comment_text",),
    "douyin": ("aweme_id",),
}


class FormerColumns(NamedTuple):
    """The columns that the release took, and the source of a row without its own."""

    text: str
    id: str | None
    bio: str | None
    source: str

    def read(self, values: Mapping[str, Any]) -> tuple[str, str, str, str] | None:
        """The row's source, id, text and biography, or None if the release rejected it."""
        try:
            text, written = cell_text(values, self.text), values.get(self.id or "")
            post_id = exact_id(values, self.id)
            if isinstance(written, str):
                post_id = written.strip()  # It kept the ".0" of "12.0".
            source = cell_text(values, "source").strip() if "source" in values else ""
            bio = cell_text(values, self.bio) if self.bio else ""
            return source or self.source, post_id or text_fingerprint(text), text, bio
        except ValueError:
            return None


def former_columns(
    names: Collection[str], source: str | None, text: str | None, post_id: str | None
) -> FormerColumns | None:
    """The release's choice among `names` under the user's options, or None if it read no such row."""
    texts = [
        name for name in ([text] if text else _TEXT) if name in names and (text or _OVERRULED_BY.get(name) not in names)
    ]
    if not texts or (len(texts) > 1 and texts[0] != "text") or (post_id and post_id not in names):
        return None
    platforms = (platform for platform, marks in _PLATFORMS.items() if any(mark in names for mark in marks))
    return FormerColumns(
        text=texts[0],
        id=post_id or next((name for name in _ID if name in names), None),
        bio=next((name for name in _BIO if name in names), None),
        source=source or next(platforms, "default"),
    )
