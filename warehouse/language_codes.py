"""Reads the many ways in which people and platforms name a language."""

import re
from functools import lru_cache

from uncloak.warehouse.errors import UncloakError

_SPELLINGS = {
    "vi": ("vie", "vn", "vietnamese", "tiếng việt"),
    "zh": ("zho", "chi", "cmn", "cn", "chinese", "中文"),
    "en": ("eng", "english"),
}
_CODES = {spelling: code for code, spellings in _SPELLINGS.items() for spelling in spellings}


@lru_cache(maxsize=1024)
def language_code(spelling: str) -> str | None:
    """`vi` for VI, vi-VN or Vietnamese. None for anything that names no language."""
    name = re.split("[-_]", spelling.strip().lower())[0]
    code = _CODES.get(name, name)
    return code if re.fullmatch("[a-z]{2,3}", code) and code not in ("und", "nan", "unk", "zxx", "na") else None


def chosen_language(option: str | None) -> str | None:
    """The code of the language that `--lang` names, if it is given."""
    if option and not language_code(option):
        raise UncloakError(f"--lang takes a language code such as vi or zh, not {option!r}.")
    return language_code(option) if option else None
