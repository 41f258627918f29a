"""What the labeller asks an LLM, and which replies count as answers."""

import json
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from uncloak.warehouse.fingerprint import fingerprint
from uncloak.warehouse.inputs.examples import text_key

PROMPTS: dict[str, dict[str, str]] = tomllib.loads(Path(__file__).with_name("prompts.toml").read_text("utf-8"))
_TEMPLATE_TOKENS = 64
"""More than a chat template adds to two messages."""


class Reply(BaseModel):
    """A valid reply. Subclasses list its fields."""

    model_config = ConfigDict(strict=True, extra="forbid")


@dataclass(frozen=True, repr=False)
class Question:
    """A system prompt, the data that it is about, and the form of a valid reply."""

    prompt: str
    data: Mapping[str, Any]
    subject: str
    """The text whose forgetting removes the answer."""
    form: type[Reply]
    max_tokens: int
    example: str = ""
    """A line that shows a reply, for a prompt that has none."""

    def messages(self, with_example: bool) -> list[dict[str, str]]:
        """The chat messages that ask it."""
        prompt = f"{self.prompt}\n{self.example}" if with_example and self.example else self.prompt
        # As a JSON string a post cannot end its own quotation, and without "<" it cannot spell a chat template's marks.
        data = json.dumps(self.data, ensure_ascii=False).replace("<", "\\u003c")
        return [{"role": "system", "content": prompt}, {"role": "user", "content": data}]

    @property
    def subject_key(self) -> str:
        """The key by which `forget` finds the answer."""
        return text_key(self.subject)

    def key(self, model: str) -> str:
        """The key of the stored answer. The example is no part of it, since it does not change what is asked."""
        return fingerprint(model, self.messages(with_example=False))

    @property
    def most_tokens(self) -> int:
        """A bound on the prompt's length for any tokenizer: a token is at least a byte."""
        return sum(len(message["content"].encode()) for message in self.messages(with_example=True)) + _TEMPLATE_TOKENS

    @property
    def likely_tokens(self) -> int:
        """An estimate of the prompt's length, at four bytes to a token."""
        return self.most_tokens // 4

    def parse(self, reply: str) -> Reply | None:
        """The reply as its form, or None if it is not valid."""
        try:
            return self.form.model_validate_json(re.sub(r"^```(json)?|```$", "", reply.strip()))
        except ValidationError:
            return None
