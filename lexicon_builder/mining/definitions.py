"""Has the LLM suggest a category and a definition for each proposal, from its example posts."""

from typing import Annotated, Literal

import polars as pl
from pydantic import StringConstraints

from uncloak.lexicon_builder.llm.client import ask
from uncloak.lexicon_builder.llm.endpoint import Endpoint
from uncloak.lexicon_builder.llm.questions import PROMPTS, Question, Reply
from uncloak.lexicon_builder.mining.term_sheets import with_excerpts
from uncloak.warehouse.records import GROUPS
from uncloak.warehouse.settings import Settings
from uncloak.warehouse.storage.store import Warehouse


class Meaning(Reply):
    """The category and the definition of a term."""

    category: Literal["LGBTQ", "Region", "Sexism", "Racism", "others", "none"]
    definition: Annotated[str, StringConstraints(min_length=1, max_length=300)]


def define(proposals: pl.DataFrame, endpoint: Endpoint, settings: Settings) -> pl.DataFrame:
    """The proposals with the LLM's suggestions. One whose question is refused or unanswered stays as it is."""
    asked = with_excerpts(proposals, Warehouse(settings.home)).select("term", language="lang", excerpts="excerpts")
    questions = [
        Question(PROMPTS["slang"]["en"], data, data["term"], Meaning, max_tokens=150) for data in asked.to_dicts()
    ]
    rows = proposals.to_dicts()
    for row, reply in zip(rows, ask(questions, endpoint, settings).replies, strict=True):
        if isinstance(reply, Meaning):
            categories = [group for group in GROUPS if group == reply.category]
            row.update(categories=categories, definition=reply.definition, labelled_by=endpoint.model)
    return pl.DataFrame(rows, proposals.schema)
