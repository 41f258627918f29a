"""Commands that look after the stored data."""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from uncloak.flows.commands.arguments import start
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.settings import Settings

app = typer.Typer()


@app.command()
def status(
    check: Annotated[bool, Option("--check", help="Exit non-zero if anything is wrong.")] = False,
    stale_hours: Annotated[int, Option(min=1, max=100_000, help="Hours without a new post that are too many.")] = 48,
) -> None:
    """Say how the nightly is doing: a missed or failed night, stale input, a spike of rejects."""
    from uncloak.warehouse.scores import status as health

    found = health.status(Settings.from_env(), datetime.now(UTC), timedelta(hours=stale_hours))
    for name, fact in found.facts.items():
        print(f"{name:<12}{fact}")
    if check and found.alarms:
        raise UncloakError("\n".join(found.alarms))
    print("\n".join(found.alarms) or "All is well.")


@app.command()
def sql() -> None:
    """Print the DuckDB view `verdicts`: one current verdict per post."""
    from uncloak.warehouse.current import verdicts_sql
    from uncloak.warehouse.storage.store import Warehouse

    print(verdicts_sql(Warehouse(Settings.from_env().home)))


@app.command()
def forget(
    ids: Annotated[list[str] | None, Argument(help="Post ids.")] = None,
    source: Annotated[str | None, Option(help="Their source. Default: that of the stored post.")] = None,
    file: Annotated[
        Path | None, Option(help="More ids: one per line in a .txt file, or a table's id column.", resolve_path=True)
    ] = None,
) -> None:
    """Remove posts from everything that uncloak keeps, for good."""
    if not (ids or file):
        raise UncloakError("Name the posts: uncloak forget ID... or uncloak forget --file IDS.txt")
    settings = start()
    from uncloak.tasks import forget as forgetting
    from uncloak.warehouse.maintenance.forget import read_ids

    named = [(source, post_id.strip()) for post_id in ids or ()] + list(read_ids(file, source) if file else ())
    done = forgetting.forget(named, settings)
    print(f"Forgot {done.posts:,} posts.")
    for what, counts in (("Rows deleted", done.rows), ("Files deleted or rewritten", done.files)):
        if counts:
            print(f"{what}: {', '.join(f'{name} {count:,}' for name, count in counts.items())}.")
    if done.twins:
        print(f"{done.twins:,} other posts have the same text. They stay, unless you name them too.")
    if len(kept_out := done.absent.drop_nulls()):
        print(f"{len(kept_out):,} were not stored, such as {' '.join(kept_out.row(0))}. They will not be ingested.")
    if unknown := [post_id for its_source, post_id in done.absent.rows() if its_source is None]:
        raise UncloakError(
            f"{len(unknown):,} ids are not stored, such as {unknown[0]}. To keep them out, add --source."
        )
    print("Input files, exported sheets and trained weights are unchanged.")
