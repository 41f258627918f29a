"""Proxy labels for the user encoder: whether a post and its biography read as in-group. They stay private."""

import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import pyarrow.parquet as pq

from uncloak.lexicon_builder.llm.endpoint import Endpoint
from uncloak.lexicon_builder.llm.private_store import open_answers, private_folder
from uncloak.lexicon_builder.llm.questions import PROMPTS, Question, Reply
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.inputs.examples import text_key
from uncloak.warehouse.settings import Settings

Post = tuple[str, str | None, str]
"""Text, biography, language."""


class InGroup(Reply):
    """The reply that gives a proxy label."""

    in_group: bool


@dataclass(frozen=True)
class ProxyLabels:
    """The proxy labels of a list of posts, and the model that gave them."""

    labels: list[bool | None] = field(repr=False)
    """In the order of the posts. None if refused or unanswered, which is not a negative."""
    totals: dict[str, float] = field(repr=False)
    """All that may be logged."""
    model: str


def proxy_source_configured() -> bool:
    """Whether the user named an endpoint or allowed the default one. A key alone does neither."""
    return Endpoint.chosen()


def proxy_questions(posts: Iterable[Post]) -> list[Question]:
    """A question for each post, in its language if there is a prompt for that, or else in English."""
    questions = []
    for text, bio, lang in posts:
        asked_in = lang if lang in PROMPTS["proxy"] else "en"
        data = {"post": text, "bio": bio} if bio else {"post": text}
        example = PROMPTS["proxy_example"][asked_in]
        questions.append(Question(PROMPTS["proxy"][asked_in], data, text, InGroup, max_tokens=24, example=example))
    return questions


def label_proxies(posts: Sequence[Post], settings: Settings) -> ProxyLabels:
    """Have the LLM label the posts. Those that it has labelled before are not sent again."""
    from uncloak.lexicon_builder.llm.client import ask  # The client library is slow to import.

    endpoint = Endpoint.from_env()
    answered = ask(proxy_questions(posts), endpoint, settings)
    labels = [reply.in_group if isinstance(reply, InGroup) else None for reply in answered.replies]
    if labels and labels.count(None) == len(labels):
        raise UncloakError(f"{endpoint.model} refused or failed to label every post. Choose another UNCLOAK_LLM_MODEL.")
    totals = {"posts": len(labels), "positive": labels.count(True), "negative": labels.count(False)} | answered.totals
    return ProxyLabels(labels, {f"proxy_{name}": total for name, total in totals.items()}, endpoint.model)


def forget_texts(settings: Settings, texts: Iterable[str]) -> None:
    """Delete the labels of these texts, under any biography, prompt and model, and unfinished jobs that hold them."""
    if not settings.home.private.exists():
        return
    keys = set(map(text_key, texts))
    with open_answers(settings) as answers:
        answers.forget(keys)
    for split in private_folder(settings).glob("jobs/*/split.parquet"):
        if not keys.isdisjoint(pq.read_table(split, columns=["text_key"])["text_key"].to_pylist()):
            shutil.rmtree(split.parent)
