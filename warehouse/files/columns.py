"""Which columns of an input file hold a post's fields."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import lru_cache

from uncloak.warehouse.errors import UncloakError

TEXT = ("text", "content", "rawcontent", "comment_text", "content_text", "desc", "正文", "微博正文")
# A comment's own id comes before `post_id` and `note_id`, which in a file of comments name the parent.
ID = ("id", "comment_id", "cid", "微博id", "post_id", "note_id", "aweme_id", "content_id")
LANG = ("lang", "language")
BIO = ("bio", "author.description", "user.rawdescription")
TIME = (
    "created_at",
    "完整日期",
    "create_time",
    "publish_time",
    "comment_time",
    "time_parsed",
    "date",
    "发布时间",
    "created_time",
    "time",
)

# Exports that have both: snscrape repeats its text under an older name, Zhihu's `desc` is an excerpt, and the `time`
# beside a YouTube `cid` is display text.
_OVERRULED = {"content": "rawcontent", "desc": "content_text", "time": "cid"}

PLATFORMS = {
    "weibo": ("正文", "微博正文"),
    "twitter": ("rawcontent", "author.description"),
    "youtube": ("cid",),
    "facebook": ("comment_text",),
    "douyin": ("aweme_id",),
}


@dataclass(frozen=True)
class Columns:
    text: str | None
    id: str | None
    lang: str | None
    bio: str | None
    time: str | None
    platform: str | None


@lru_cache(maxsize=256)
def find_columns(names: tuple[str, ...], text: str | None = None, post_id: str | None = None) -> Columns:
    """Pick the columns among `names`. `text` and `post_id` are names that the user gave."""
    plain = [name for name in names if _OVERRULED.get(name) not in names]
    texts = [text] if text else [name for name in TEXT if name in plain]
    if len(texts) > 1 and texts[0] != "text":
        raise UncloakError(f"The text could be in {' or '.join(texts)}. Name it with --text-column, or call it text.")
    if post_id and post_id not in names:
        raise UncloakError(f"There is no id column {post_id!r}. Found: {', '.join(names)}.")
    return Columns(
        text=_first(texts, names),
        id=post_id or _first(ID, names),
        lang=_first(LANG, names),
        bio=_first(BIO, names),
        time=_first(TIME, plain),
        platform=next((platform for platform, marks in PLATFORMS.items() if _first(marks, names)), None),
    )


def _first(candidates: Iterable[str], names: Collection[str]) -> str | None:
    return next((name for name in candidates if name in names), None)
