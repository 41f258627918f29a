"""The `uncloak proxy` commands."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from uncloak.warehouse.settings import Settings

app = typer.Typer(no_args_is_help=True, help="Estimate and purge proxy labels.")


@app.command()
def estimate(
    file: Annotated[Path, Argument(help="A labelled file with a text column, and optionally bio and lang.")],
    lang: Annotated[str, Option(help="The language of rows that name none.")] = "en",
) -> None:
    """Say what labelling a file would cost. Nothing is sent."""
    from uncloak.lexicon_builder.llm import client
    from uncloak.lexicon_builder.llm.endpoint import Endpoint
    from uncloak.lexicon_builder.llm.proxy_labels import proxy_questions
    from uncloak.warehouse.datasets.own_file import read_labelled

    endpoint = Endpoint.from_env()
    posts = [(post.text, post.bio, post.lang or lang) for post in read_labelled(file, "labels", context=True)]
    plan = client.estimate(proxy_questions(posts), endpoint, Settings.from_env())
    print(f"{plan.questions:,} distinct posts, {plan.cached:,} of them already labelled by {endpoint.model}.")
    print(f"Tokens, estimated at four bytes each: {plan.input_tokens:,} in, at most {plan.output_tokens:,} out.")
    print(
        f"Cost at ${endpoint.input_usd:g} in and ${endpoint.output_usd:g} out per million: about ${plan.usd:.4f}, "
        f"and without retries at most ${plan.most_usd:.4f}. The cap is ${endpoint.max_usd:g}."
    )
    consent = "" if endpoint.is_local or endpoint.allow_remote else ", once UNCLOAK_LLM_ALLOW_REMOTE is on"
    print(f"Nothing was sent. Training would send them to {endpoint.url}{consent}.")


@app.command()
def purge() -> None:
    """Delete all proxy labels, the LLM's other answers, and unfinished training jobs that hold labels."""
    from uncloak.lexicon_builder.llm import private_store

    settings = Settings.from_env()
    print(f"Deleted {private_store.purge(settings):,} files in {settings.home.private}.")
