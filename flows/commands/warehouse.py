"""Commands that look after the stored data."""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from uncloak.flows.commands.arguments import start
from uncloak.warehouse.errors import UncloakError, printable_path
from uncloak.warehouse.settings import Settings

app = typer.Typer()


@app.command()
def status(
    check: Annotated[bool, Option("--check", help="Exit non-zero if anything is wrong.")] = False,
    stale_hours: Annotated[int, Option(min=1, max=100_000, help="Hours without a new post that are too many.")] = 48,
) -> None:
    """Say how the nightly is doing: a missed or failed night, stale input, a spike of rejects."""
    from uncloak.tasks.alerts.outbox import Outbox
    from uncloak.warehouse.scores import status as health
    from uncloak.warehouse.storage.table_files import all_strays

    settings = Settings.from_env()
    found = health.status(settings, datetime.now(UTC), timedelta(hours=stale_hours))
    alarms = list(found.alarms)
    if strays := all_strays(settings.home):
        alarms.append(
            f"Stray or damaged files: {len(strays):,}, such as {printable_path(strays[0])}. They are not read. "
            "Delete them, and restore any damaged one from a backup."
        )
    if waiting := Outbox(settings).waiting():
        alarms.append(f"Undelivered alerts: {waiting:,}. To try again and see why: uncloak alerts")
    for name, fact in found.facts.items():
        print(f"{name:<12}{fact}")
    if check and alarms:
        raise UncloakError("\n".join(alarms))
    print("\n".join(alarms) or "All is well.")


@app.command()
def alerts(test: Annotated[bool, Option("--test", help="Only send a test message.")] = False) -> None:
    """Alert about a missed or failed night, once, and send the alerts that could not be delivered before."""
    settings = start()
    if not settings.alerts:
        raise UncloakError("Alerts are off. Name a destination in UNCLOAK_ALERTS, as an Apprise URL.")
    from uncloak.tasks.alerts.watch import check_nights, send_test

    print(f"Messages sent: {send_test(settings) if test else check_nights(settings, datetime.now(UTC))}.")


@app.command()
def report(
    date: Annotated[datetime | None, Option(formats=["%Y-%m-%d"], help="Of the posts that were new that day.")] = None,
    source: Annotated[str | None, Option(help="Of this source's posts only.")] = None,
) -> None:
    """Write the report, as the nightly does, and print its path."""
    settings = start()
    from uncloak.tasks.report.render import write_report, write_report_of
    from uncloak.warehouse.storage.store import Warehouse

    with Warehouse(settings.home).lock():
        if date or source is not None:
            print(write_report_of(date.date() if date else None, source, settings))
        else:
            print(write_report(settings))


@app.command()
def sql() -> None:
    """Print the DuckDB view `verdicts`: one current verdict per post."""
    from uncloak.warehouse.current import verdicts_sql
    from uncloak.warehouse.storage.store import Warehouse

    print(verdicts_sql(Warehouse(Settings.from_env().home)))


@app.command()
def forget(
    ids: Annotated[list[str] | None, Argument(help="Post ids.")] = None,
    author: Annotated[list[str] | None, Option(help="All stored posts by this author. Can be repeated.")] = None,
    source: Annotated[str | None, Option(help="Their source. Default: the one that they are stored under.")] = None,
    file: Annotated[
        Path | None, Option(help="More ids: one per line in a .txt file, or a table's id column.", resolve_path=True)
    ] = None,
) -> None:
    """Delete posts from everything that uncloak keeps, for good."""
    if not (ids or author or file):
        raise UncloakError("Name the posts: uncloak forget ID..., or with --author NAME or --file IDS.txt")
    if not all(name.strip() for name in (*(ids or ()), *(author or ()))):
        raise UncloakError("An id or an author is empty. Nothing was forgotten.")
    settings = start()
    from uncloak.tasks import forget as forgetting
    from uncloak.warehouse.maintenance.selection import read_ids

    source = (source or "").strip() or None
    named = [(source, post_id.strip()) for post_id in ids or ()] + (read_ids(file, source) if file else [])
    done = forgetting.forget(named, settings, [(source, name.strip()) for name in author or ()])
    print(f"Forgot {done.posts:,} posts.")
    for what, counts in (("Rows deleted", done.rows), ("Files deleted or rewritten", done.files)):
        if counts:
            print(f"{what}: {', '.join(f'{name} {count:,}' for name, count in counts.items())}.")
    if done.same_text:
        print(f"{done.same_text:,} other posts have the same text. They stay, unless you name them too.")
    if len(absent := done.absent):
        print(f"{len(absent):,} were not stored, such as {' '.join(absent.row(0))}. They will not be ingested.")
    if done.problems:
        raise UncloakError("\n".join(done.problems))
    print("Input files, exported sheets and trained weights are unchanged.")
