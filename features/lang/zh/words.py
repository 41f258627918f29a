"""What jieba's dictionary knows about everyday Chinese."""

import math
from functools import cache, lru_cache
from importlib.metadata import distribution
from pathlib import Path

import rjieba

LONGEST_WORD = 5


def words(text: str) -> list[str]:
    return rjieba.cut(text, False)  # The hidden Markov model would glue unknown slang to its neighbours.


@cache
def frequencies() -> dict[str, int]:
    # Read by hand because jieba's own start-up unmarshals a cache from the shared temporary folder.
    cells = Path(str(distribution("jieba").locate_file("jieba/dict.txt"))).read_text("utf-8").split()
    return dict(zip(cells[::3], map(int, cells[1::3]), strict=True))


@cache
def _log_total() -> float:
    return math.log(sum(frequencies().values()))


@lru_cache(maxsize=50_000)
def surprise(text: str) -> float:
    """Minus the log of the probability of `text`, cut into its likeliest words."""
    if not text:
        return 0.0
    known = frequencies()
    heads = (text[:size] for size in range(1, min(len(text), LONGEST_WORD) + 1))
    return _log_total() + min(
        surprise(text[len(head) :]) - math.log(known.get(head, 1)) for head in heads if head in known or len(head) == 1
    )
