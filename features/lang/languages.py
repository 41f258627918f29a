"""The languages that have a record."""

from pathlib import Path

from uncloak.features.lang.en.language import ENGLISH
from uncloak.features.lang.record import Language
from uncloak.features.lang.vi.language import VIETNAMESE
from uncloak.features.lang.zh.language import CHINESE

_HERE = Path(__file__).parent

LANGUAGES = {
    "zh": CHINESE,
    "vi": VIETNAMESE,
    "en": ENGLISH,
    "es": Language("es", _HERE / "es", plural=lambda word: f"{word}s"),
    "it": Language("it", _HERE / "it"),
}
"""Where a post speaks equally for two of them, the earlier one gets it."""


def language(code: str) -> Language:
    """The record of a language, or the generic one if it has none."""
    return LANGUAGES.get(code) or Language(code, _HERE / code)
