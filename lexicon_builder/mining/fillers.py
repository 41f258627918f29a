"""What is never proposed as a term: numbers, laughter, and phrases that hang on a particle."""

import polars as pl

_CHINESE = "[的了吗呢吧啊呀嘛啦哦哎嘞呗哇噢唉是就都也这那和在我们被给]"
_VIETNAMESE = "à|ạ|á|ơi|ư|ừ|nhé|nhỉ|nha|nè|hả|thì|là|mà|và|của|này|kia|ấy|đó|đấy|rồi|vậy|thế|quá|luôn|cũng|với|các"
_PARTICLE_AT_AN_EDGE = rf"^{_CHINESE}|{_CHINESE}$|^({_VIETNAMESE})( |$)| ({_VIETNAMESE})$"
_NUMBER = r"^[\p{N}\s]+[a-z\p{Han}]?$|^[零一二三四五六七八九十百千万亿两]+$"  # Also 50k and 29岁.
_LAUGHTER = r"[哈呵嘿嘻]{2}|笑死|^(h+[aeiìíoô]* ?){2,}$|^(k+[ae]* ?){2,}$|^(lol|lmao)$|^[😀-😏🤣 ]+$"
_ONE_CHARACTER = r"^[\p{L}\p{N}]$"


def is_filler(term: pl.Expr) -> pl.Expr:
    """Whether a run of words cannot be a term, however often hateful posts have it."""
    return term.str.contains("|".join([_PARTICLE_AT_AN_EDGE, _NUMBER, _LAUGHTER, _ONE_CHARACTER]))
