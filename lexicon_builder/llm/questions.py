"""What the labeller asks an LLM, and which replies count as answers."""

import json
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from uncloak.warehouse.fingerprint import fingerprint
from uncloak.warehouse.inputs.examples import text_key

PROMPTS: dict[str, dict[str, str]] = tomllib.loads(Path(__file__).with_name("prompts.toml").read_text("utf-8"))
_TEMPLATE_TOKENS = 64
"""More than a chat template adds to two messages."""


class Reply(BaseModel):
    """Subclasses list the fields of a valid reply."""

    model_config = ConfigDict(strict=True, extra="forbid")


@dataclass(frozen=True, repr=False)
class Question:
    prompt: str
    data: Mapping[str, Any]
    subject: str
    """The text whose forgetting removes the answer."""
    form: type[Reply]
    max_tokens: int

    @cached_property
    def messages(self) -> list[Any]:
        # As a JSON string a post cannot end its own quotation, and without "<" it cannot spell a chat template's marks.
        data = json.dumps(self.data, ensure_ascii=False).replace("<", "\\u003c")
        return [{"role": "system", "content": self.prompt}, {"role": "user", "content": data}]

    @property
    def subject_key(self) -> str:
        return text_key(self.subject)

    def key(self, model: str) -> str:
        return fingerprint(model, self.messages)

    @property
    def most_tokens(self) -> int:
        """A bound on the prompt's length for any tokenizer: a token is at least a byte."""
        return sum(len(message["content"].encode()) for message in self.messages) + _TEMPLATE_TOKENS

    @property
    def likely_tokens(self) -> int:
        return self.most_tokens // 4

    def parse(self, reply: str) -> Reply | None:
        try:
            return self.form.model_validate_json(re.sub(r"^```(json)?|```$", "", reply.strip()))
        except ValidationError:
            return None
