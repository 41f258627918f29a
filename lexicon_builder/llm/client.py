"""Asks an OpenAI-compatible endpoint many small questions, within a budget and never the same one twice."""

import asyncio
import logging
import random
import re
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import openai

from uncloak.lexicon_builder.llm.endpoint import Endpoint
from uncloak.lexicon_builder.llm.private_store import Answers, open_answers
from uncloak.lexicon_builder.llm.questions import Question, Reply
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.settings import Settings

log = logging.getLogger(__name__)

ATTEMPTS = 5
FIRST_PAUSE = 1.0
LONGEST_PAUSE = 60.0
FAILURES_IN_A_ROW = 10
"""So many unanswered questions mean that the endpoint is at fault, not the posts."""

_REFUSED = "refused"
_FATAL = {
    401: "refused the key (401). Check UNCLOAK_LLM_KEY",
    402: "says that the balance is spent (402). Top it up",
    403: "denied access (403). Check UNCLOAK_LLM_KEY",
    404: "has no such path or model (404). Check UNCLOAK_LLM_URL and UNCLOAK_LLM_MODEL",
} | dict.fromkeys(range(300, 400), "redirects elsewhere, and posts do not follow. Check UNCLOAK_LLM_URL")
_NO_SUCH_MODEL = re.compile(r'"message":\s*"(Model Not Exist|The supported API model names)')
"""DeepSeek's two ways to refuse a model's name. A post that an error echoes cannot match: its quotes are escaped."""
_HEADERS = {"host", "accept", "accept-encoding", "content-type", "content-length", "user-agent"}


@dataclass(frozen=True)
class Answered:
    """The replies to a list of questions, and the counts and costs of getting them."""

    replies: list[Reply | None] = field(repr=False)
    """In the order of the questions. None if refused or unanswered."""
    totals: dict[str, float]


@dataclass(frozen=True)
class Estimate:
    """What a list of questions would cost. Tokens and dollars are for those that are not cached."""

    questions: int
    cached: int
    input_tokens: int
    output_tokens: int
    usd: float
    most_usd: float
    """The most that it can cost if each request is answered at the first attempt."""


class _Failure(Exception):
    """One attempt gave no answer. It never quotes the server, whose words may echo the key or the post."""

    def __init__(self, cause: str, retry: bool = True, pause: float = 0) -> None:
        super().__init__(cause)
        self.retry, self.pause = retry, pause


def estimate(questions: Sequence[Question], endpoint: Endpoint, settings: Settings) -> Estimate:
    """What `ask` would send. It contacts nobody."""
    distinct = {question.key(endpoint.model): question for question in questions}
    with open_answers(settings) as answers:
        new = [question for key, question in distinct.items() if answers.get(key) is None]
    likely, output = sum(q.likely_tokens for q in new), sum(q.max_tokens for q in new)
    most_usd = endpoint.usd(sum(q.most_tokens for q in new), output)
    return Estimate(len(distinct), len(distinct) - len(new), likely, output, endpoint.usd(likely, output), most_usd)


def ask(questions: Sequence[Question], endpoint: Endpoint, settings: Settings) -> Answered:
    """Get the replies. Each is stored as it arrives, so after a kill or an error the next call asks for the rest."""
    keys = [question.key(endpoint.model) for question in questions]
    distinct = dict(zip(keys, questions, strict=True))
    with open_answers(settings) as answers:
        new = [question for key, question in distinct.items() if answers.get(key) is None]
        session = _Session(new, endpoint, answers)
        if new:
            endpoint.check_consent()
            log.info("Asking %s at %s %d questions", endpoint.model, endpoint.url, len(new))
            asyncio.run(session.run())
        stored = [answers.get(key) for key in keys]
    if stored and all(reply is None for reply in stored):
        session.stopped = session.stopped or session.gave_up()
    if session.stopped:
        raise UncloakError(f"{session.stopped}. The answers so far are kept, and the next run asks only for the rest.")
    for cause, count in session.failures.items():
        log.warning("%d questions went unanswered (%s); the next run asks them again", count, cause)
    replies = [question.parse(reply or "") for question, reply in zip(questions, stored, strict=True)]
    totals = {
        "refused": stored.count(_REFUSED),
        "unanswered": stored.count(None),
        "cached": len(distinct) - len(new),
        "requests": session.requests,
        "tokens": session.tokens,
        "usd": session.spent,
    }
    return Answered(replies, totals)


class _Session:
    """Workers that share a queue and a budget. They run in one event loop, so neither needs a lock."""

    def __init__(self, questions: Sequence[Question], endpoint: Endpoint, answers: Answers) -> None:
        self._queue, self._endpoint, self._answers = deque(questions), endpoint, answers
        self._in_a_row = self.requests = self.tokens = 0
        self.spent = 0.0
        """Dollars so far, including the most that the requests in flight can cost."""
        self.failures: Counter[str] = Counter()
        self.stopped: str | None = None

    async def run(self) -> None:
        async with _client(self._endpoint) as client:
            await asyncio.gather(*(self._work(client) for _ in range(self._endpoint.concurrency)))
        if self._queue and not self.stopped:
            self.stopped = (
                f"The spending cap, UNCLOAK_LLM_MAX_USD={self._endpoint.max_usd:g}, "
                f"is reached with {len(self._queue):,} questions to go"
            )

    def gave_up(self) -> str:
        return f"{self._endpoint.url} gives no answers: {self.failures.most_common(1)[0][0]}"

    async def _work(self, client: openai.AsyncOpenAI) -> None:
        while self._queue:
            question = self._queue.popleft()
            if not await self._settle(client, question):
                self._queue.appendleft(question)  # A worker still in flight may free enough of the budget for it.
                return

    async def _settle(self, client: openai.AsyncOpenAI, question: Question) -> bool:
        """Store an answer or count a failure. False if the session may not make the next attempt."""
        endpoint = self._endpoint
        reserved = endpoint.usd(question.most_tokens, question.max_tokens)
        for attempt in range(1, ATTEMPTS + 1):
            if self.stopped or self.spent + reserved > endpoint.max_usd:
                return False
            try:
                reply = await self._attempt(client, question, reserved)
            except _Failure as failure:
                if not failure.retry or attempt == ATTEMPTS:
                    self._count(failure)
                    break
                backoff = FIRST_PAUSE * 2 ** (attempt - 1) * random.uniform(1, 1.5)
                await asyncio.sleep(min(max(backoff, failure.pause), LONGEST_PAUSE))
            else:
                self._answers.put(question.key(endpoint.model), question.subject_key, endpoint.model, reply)
                self._in_a_row = 0
                break
        return True

    def _count(self, failure: _Failure) -> None:
        self.failures[str(failure)] += 1
        self._in_a_row += 1
        if self._in_a_row >= FAILURES_IN_A_ROW:
            self.stopped = self.stopped or self.gave_up()

    async def _attempt(self, client: openai.AsyncOpenAI, question: Question, reserved: float) -> str:
        """A valid reply or `_REFUSED`. What was reserved stays spent unless the server says that it billed less."""
        self.spent += reserved
        self.requests += 1
        try:
            # A queued request is sent blank lines, which would keep a read timeout from ever firing.
            async with asyncio.timeout(self._endpoint.deadline_seconds):
                completion = await client.chat.completions.create(**_request(question, self._endpoint))
            if usage := completion.usage:
                self.spent += self._endpoint.usd(usage.prompt_tokens, usage.completion_tokens) - reserved
                self.tokens += usage.prompt_tokens + usage.completion_tokens
            choice = completion.choices[0]
            if choice.finish_reason == "content_filter" or choice.message.refusal:
                return _REFUSED
            reply = question.parse(choice.message.content or "")
        except TimeoutError:
            raise _Failure("no reply within UNCLOAK_LLM_DEADLINE_SECONDS") from None
        except openai.APIConnectionError:
            raise _Failure("the connection failed") from None
        except openai.APIStatusError as error:
            self.spent -= reserved
            return self._rejected(error)
        except (ValueError, LookupError, TypeError, AttributeError):  # The library does not check what it is sent.
            raise _Failure("the reply is not a chat completion") from None
        if reply is None:
            raise _Failure("the reply is blank or not the JSON asked for")
        return reply.model_dump_json()

    def _rejected(self, error: openai.APIStatusError) -> str:
        status = error.status_code
        if status == 400 and any(mark in error.response.text for mark in ("Content Exists Risk", "content_filter")):
            return _REFUSED
        if status == 400 and _NO_SUCH_MODEL.search(error.response.text):
            wrong_name = f"has no model {self._endpoint.model!r} (400). Check UNCLOAK_LLM_MODEL"
            self.stopped = self.stopped or f"{self._endpoint.url} {wrong_name}"
        elif status in _FATAL:
            self.stopped = self.stopped or f"{self._endpoint.url} {_FATAL[status]}"
        wait = error.response.headers.get("retry-after", "")
        retry = status in (408, 429) or status >= 500
        raise _Failure(f"status {status}", retry, pause=int(wait) if wait.isdecimal() else 0)


def _request(question: Question, endpoint: Endpoint) -> dict[str, Any]:
    json_mode = endpoint.model.startswith("deepseek")  # DeepSeek takes no schema, and wants an example instead.
    messages = question.messages(with_example=json_mode)
    request = {"model": endpoint.model, "messages": messages, "max_tokens": question.max_tokens, "temperature": 0}
    if json_mode:  # By default it thinks, and then ignores the temperature.
        return request | {"response_format": {"type": "json_object"}, "extra_body": {"thinking": {"type": "disabled"}}}
    schema = {"name": "reply", "strict": True, "schema": question.form.model_json_schema()}
    return request | {"response_format": {"type": "json_schema", "json_schema": schema}}


def _client(endpoint: Endpoint) -> openai.AsyncOpenAI:
    async def own_headers_only(request: Any) -> None:
        """The library adds the OPENAI_* variables, which are meant for another service."""
        for name in set(request.headers) - _HEADERS:
            del request.headers[name]
        if endpoint.key:
            request.headers["authorization"] = f"Bearer {endpoint.key}"

    # A redirect, or HTTP_PROXY, would carry posts that are meant for this machine off it.
    http = openai.DefaultAsyncHttpxClient(
        follow_redirects=False, trust_env=not endpoint.is_local, event_hooks={"request": [own_headers_only]}
    )
    return openai.AsyncOpenAI(api_key="unused", base_url=endpoint.url, max_retries=0, timeout=None, http_client=http)
