"""Vietnamese chat spellings."""

import regex

from uncloak.features.text.letters import without_accents

_RULES = [
    (regex.compile(pattern), chat)
    for pattern, chat in (
        *((r"\bph", "f"), (r"\bqu", "w"), (r"\bqu", "q"), (r"\bgi", "j"), (r"\bgi", "z"), (r"\b[dv]", "z")),
        *((r"\bd", "j"), (r"\bc(?!h)", "k"), (r"\bch", "ck"), (r"\bkh", "k"), (r"\bngh", "ng"), (r"\bng", "q")),
        *((r"ng\b", "g"), (r"ng\b", "q"), (r"nh\b", "h"), (r"ch\b", "k"), (r"c\b", "k"), (r"(?<=\w)n\b", "z")),
        *((r"[iìíỉĩị]", "j"), (r"[iìíỉĩị]\b", "y"), (r"y\b", "i"), (r"[ưừứửữự]", "w"), (r"[ôồốổỗộ]", "oo")),
        *((r"[oòóỏõọôồốổỗộ]", "0"), (r"[eèéẻẽẹêềếểễệ]", "3"), (r"[aàáảãạ]", "4"), (r"[iy][êềếểễệ]u", "iu")),
    )
]
_SHORT = {
    **{"không": "ko", "được": "dc", "gì": "j", "rồi": "r", "vậy": "z", "mày": "m", "tao": "t", "với": "vs"},
    **{"người": "ng", "biết": "bit", "nói": "ns", "cũng": "cx", "mình": "mk", "thằng": "thg", "nhưng": "nhg"},
}


def chat_spellings(phrase: str) -> list[str]:
    """Ways to write a lower-case phrase: by each rule, with accents and without."""
    respelled = [pattern.sub(chat, phrase) for pattern, chat in _RULES]
    respelled.append(" ".join(_SHORT.get(syllable, syllable) for syllable in phrase.split()))
    changed = [spelling for spelling in respelled if spelling != phrase]
    return list(dict.fromkeys([*changed, *map(without_accents, changed)]))
