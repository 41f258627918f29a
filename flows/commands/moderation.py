"""Commands for those who read the scores and choose the champion."""

import getpass
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from uncloak.flows.commands.arguments import Model, start
from uncloak.warehouse.settings import Settings

app = typer.Typer()
review = typer.Typer(no_args_is_help=True, help="Export posts for moderators, and store their verdicts.")
app.add_typer(review, name="review")

Sheet = Annotated[Path, Argument(help="An .xlsx or .csv file.", resolve_path=True)]
Source = Annotated[str | None, Option(help="The source, where two have the same id.")]
Reviewer = Annotated[str | None, Option(help="Who gave the verdict. Default: your login name.")]
MOST = 10_000


@app.command()
def export(
    file: Annotated[Path, Argument(help="An .xlsx, .csv or .parquet file.", resolve_path=True)],
    since: Annotated[str | None, Option(help="Only posts written since: 12h, 7d, 2w or a date.")] = None,
    everything: Annotated[bool, Option("--all", help="Also the posts that are not flagged.")] = False,
) -> None:
    """Write the flagged posts, with their text, words, kind, groups, author, thread, time and address."""
    from uncloak.warehouse.scores.export import export_posts, start_of
    from uncloak.warehouse.storage.store import Warehouse

    settings = Settings.from_env()
    first = None if since is None else start_of(since, datetime.now(settings.zone))
    count = export_posts(Warehouse(settings.home), file, settings.zone, first, everything)
    print(f"Wrote {count:,} {'posts' if everything else 'flagged posts'} to {file}")


@review.command("export")
def export_review(
    sheet: Sheet,
    lang: Annotated[str | None, Option(help="Only posts in this language.")] = None,
    flagged: Annotated[int, Option(min=0, max=MOST, help="Flagged posts per language, the worst first.")] = 100,
    unsure: Annotated[int, Option(min=0, max=MOST, help="Posts per language nearest the threshold.")] = 50,
    random: Annotated[int, Option(min=0, max=MOST, help="Random posts per language, for calibration.")] = 200,
) -> None:
    """Write a sheet of flagged, least sure and random posts."""
    settings = start()
    from uncloak.warehouse.review.export_sheet import Quotas, export_sheet
    from uncloak.warehouse.storage.store import Warehouse

    counts = export_sheet(Warehouse(settings.home), sheet, Quotas(flagged, unsure, random), lang)
    print(f"Wrote {', '.join(f'{count:,} {why}' for why, count in counts.items())} posts to {sheet}")
    if counts["random"]:
        print("The random rows hide the model's opinion, and some may be flagged. For the queue alone: --random 0")
    print("Put hateful or harmless under verdict. For a hateful post, add its kind, words, target and groups.")


@review.command("import")
def import_review(
    file: Annotated[Path, Argument(help="A filled-in sheet, or a file of ids and verdicts.", resolve_path=True)],
    source: Source = None,
    reviewer: Reviewer = None,
) -> None:
    """Store moderators' verdicts. They overrule the models at once, and feed retraining and calibration."""
    settings = start()
    from uncloak.warehouse.review.import_sheet import import_sheet
    from uncloak.warehouse.storage.store import Warehouse

    found = import_sheet(Warehouse(settings.home), file, reviewer or _login(), source)
    print(f"Stored {found.stored:,} verdicts; {found.unchanged:,} were there already, {found.blank:,} rows had none.")
    if found.gone:
        print(f"Left out {found.gone:,} rows whose post is not stored. It may be forgotten, or have expired.")
    if found.without_words:
        print(
            f"{found.without_words:,} hateful posts have no words, so span and quadruple models cannot learn from them."
        )
    _renew_report(settings)


@review.command("set")
def set_review(
    post_id: Annotated[str, Argument(help="The post's id.")],
    verdict: Annotated[str, Argument(help="hateful or harmless.")],
    source: Source = None,
    kind: Annotated[str | None, Option(help="threat, group_attack, insult or swearing.")] = None,
    words: Annotated[str | None, Option(help="The offending words, separated by |.")] = None,
    target: Annotated[str | None, Option(help="The words that name whom it attacks.")] = None,
    groups: Annotated[str | None, Option(help="The groups that it attacks, separated by commas.")] = None,
    reviewer: Reviewer = None,
) -> None:
    """Give your verdict on one post. It also holds for unreviewed posts with the same text."""
    settings = start()
    from uncloak.warehouse.review.import_sheet import review_post
    from uncloak.warehouse.storage.store import Warehouse

    cells = {"verdict": verdict, "kind": kind, "words": words, "target": target, "groups": groups}
    review_post(Warehouse(settings.home), post_id.strip(), source, cells | {"reviewer": reviewer or _login()})
    print(f"Stored the verdict on {post_id}.")
    _renew_report(settings)


def _login() -> str | None:
    with suppress(KeyError, OSError):  # A container's user may have no name.
        return getpass.getuser()
    return None


def _renew_report(settings: Settings) -> None:
    """Write the report again, if there is one, so that it shows the new verdicts."""
    if (settings.home.reports / "latest.html").exists():
        print(f"Updated {_write_report(settings)}")


def _write_report(settings: Settings) -> Path:
    from uncloak.tasks.report.render import write_report
    from uncloak.warehouse.storage.store import Warehouse

    with Warehouse(settings.home).lock():
        return write_report(settings)


@app.command()
def calibrate(
    model: Model,
    precision: Annotated[float | None, Option(help="The share of flags that should be right.")] = None,
    recall: Annotated[float | None, Option(help="The share of hateful posts that should be flagged.")] = None,
    flags_per_day: Annotated[int | None, Option(min=1, help="The most flags on an ordinary day.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only show the table and the plot.")] = False,
) -> None:
    """Show what each threshold gives on the reviewed random sample, and register a version that meets one target.

    The default target is the champion's, or else a precision of 0.8.
    """
    start()
    from uncloak.flows.calibrate import calibrate_model
    from uncloak.flows.commands.display import show_decision

    if registered := calibrate_model(model, precision, recall, flags_per_day, dry_run):
        show_decision(registered)
    else:
        print("This was a dry run, so no version was registered.")


@app.command()
def promote(model: Model) -> None:
    """Make a version the champion, whatever the comparison said."""
    settings = start()
    from uncloak.tasks.registry.champions import Champions

    champions = Champions(settings)
    with champions.lock():
        version = champions.registry.resolve(model)
        champions.promote(version, "Promoted by hand.")
    print(f"{version} is the champion.")


@app.command()
def rollback(name: Annotated[str, Argument(help="A registered model, such as vi-spans.")]) -> None:
    """Return to the champion before this one."""
    settings = start()
    from uncloak.tasks.registry.champions import Champions

    champions = Champions(settings)
    with champions.lock():
        print(f"{champions.roll_back(name)} is the champion again.")
