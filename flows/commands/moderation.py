"""Commands for those who read the scores and choose the champion."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from uncloak.flows.commands.arguments import Model, start
from uncloak.warehouse.errors import UncloakError

app = typer.Typer()
review = typer.Typer(no_args_is_help=True, help="Export posts for moderators, and import their verdicts.")
app.add_typer(review, name="review")

Sheet = Annotated[Path, Argument(help="An .xlsx or .csv file.", resolve_path=True)]
MOST = 10_000


@app.command()
def report() -> None:
    """Write the report, as the nightly does."""
    settings = start()
    from uncloak.tasks.report.render import write_report
    from uncloak.warehouse.storage.store import Warehouse

    with Warehouse(settings.home).lock():
        print(write_report(settings))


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
    print("Put hateful or harmless under verdict. For a hateful post, add its offending words, target and groups.")


@review.command("import")
def import_review(sheet: Sheet) -> None:
    """Store a sheet's verdicts, for the next retraining and for calibration."""
    settings = start()
    from uncloak.warehouse.review.import_sheet import import_sheet
    from uncloak.warehouse.storage.store import Warehouse

    found = import_sheet(Warehouse(settings.home), sheet)
    print(f"Stored {found.stored:,} verdicts; {found.unchanged:,} were there already, {found.blank:,} rows had none.")
    if found.gone:
        print(f"Left out {found.gone:,} rows whose post was forgotten or has expired.")
    if found.without_words:
        print(
            f"{found.without_words:,} hateful posts have no words, so span and quadruple models cannot learn from them."
        )


@app.command()
def calibrate(
    model: Model,
    precision: Annotated[float, Option(help="The share of flags that should be right.")] = 0.8,
) -> None:
    """Fit probability and threshold to the reviewed random sample, as a new version."""
    if not 0 < precision < 1:
        raise UncloakError(f"--precision takes a share between 0 and 1, such as 0.8, not {precision:g}.")
    start()
    from uncloak.flows.calibrate import calibrate_model
    from uncloak.flows.commands.display import show_decision

    show_decision(calibrate_model(model, precision))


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
