"""Which LLM the labeller asks, and within which limits, read from the environment."""

import re
from dataclasses import dataclass, field
from ipaddress import ip_address
from typing import Self

from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.settings import amount, switch, variable

DEEPSEEK = "https://api.deepseek.com"
# Narrower than a URL may be, so that no parser can find another host in it, and no password or key can hide in it.
_URL = re.compile(r"https?://(?P<host>[\w.-]+|\[[\da-f:]+\])(:\d{1,5})?(/[\w./-]*)?", re.ASCII | re.IGNORECASE)


@dataclass(frozen=True)
class Endpoint:
    """An OpenAI-compatible server, a model on it, and the limits of asking it. docs/llm.md lists the fields."""

    url: str = DEEPSEEK
    model: str = "deepseek-flash"
    key: str = field(default="", repr=False)
    allow_remote: bool = False
    concurrency: int = 8
    deadline_seconds: float = 120
    max_usd: float = 1
    input_usd: float = 0.5
    """For a million tokens, as is `output_usd`."""
    output_usd: float = 2

    def __post_init__(self) -> None:
        if not _URL.fullmatch(self.url):
            raise UncloakError("UNCLOAK_LLM_URL must be like http://127.0.0.1:8080/v1, with no password or query.")
        if not re.fullmatch(r"[!-~]*", self.key):
            raise UncloakError("UNCLOAK_LLM_KEY has a space or a character outside ASCII. Copy it again.")
        if self.concurrency < 1 or self.deadline_seconds <= 0:
            raise UncloakError("UNCLOAK_LLM_CONCURRENCY must be at least 1, and UNCLOAK_LLM_DEADLINE_SECONDS above 0.")

    @classmethod
    def from_env(cls) -> Self:
        """The endpoint that the `UNCLOAK_LLM_*` variables describe."""

        def number(name: str, default: float) -> float:
            return default if (given := amount(f"LLM_{name}")) is None else given

        return cls(
            url=variable("LLM_URL", cls.url),
            model=variable("LLM_MODEL", cls.model),
            key=variable("LLM_KEY").strip(),
            allow_remote=switch("LLM_ALLOW_REMOTE", default=False),
            concurrency=int(number("CONCURRENCY", cls.concurrency)),
            deadline_seconds=number("DEADLINE_SECONDS", cls.deadline_seconds),
            max_usd=number("MAX_USD", cls.max_usd),
            input_usd=number("INPUT_USD", cls.input_usd),
            output_usd=number("OUTPUT_USD", cls.output_usd),
        )

    @staticmethod
    def chosen() -> bool:
        """Whether the user named an endpoint or allowed the default one. A key alone does neither."""
        return bool(variable("LLM_URL")) or switch("LLM_ALLOW_REMOTE", default=False)

    @property
    def is_local(self) -> bool:
        """Whether the address, as written, is on this machine. No name is looked up: its answer could change."""
        host = _URL.sub(r"\g<host>", self.url).strip("[]").lower()
        try:
            return ip_address(host).is_loopback
        except ValueError:
            return host == "localhost"

    def check_consent(self) -> None:
        """Fail if posts would leave this machine without the user's consent."""
        if not (self.is_local or self.allow_remote):
            raise UncloakError(
                f"Posts would leave this machine for {self.url}. Set UNCLOAK_LLM_ALLOW_REMOTE=on to allow that, "
                "or UNCLOAK_LLM_URL to a server on 127.0.0.1."
            )

    def usd(self, input_tokens: int, output_tokens: int) -> float:
        """The price of a request, in dollars."""
        return (input_tokens * self.input_usd + output_tokens * self.output_usd) / 1e6
