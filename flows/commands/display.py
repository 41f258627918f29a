"""What the commands print."""

import unicodedata
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import polars as pl
from rich.console import Console
from rich.table import Table
from rich.text import Text

if TYPE_CHECKING:
    from uncloak.tasks.registry.register import Registered

console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)


def show_figures(columns: Mapping[str, Mapping[str, Any]]) -> None:
    table = Table("", *columns, box=None)
    for name in dict.fromkeys(name for figures in columns.values() for name in figures):
        values = (figures.get(name, "") for figures in columns.values())
        table.add_row(name, *(f"{value:.2f}" if isinstance(value, float) else str(value) for value in values))
    console.print(table)


def show_registered(registered: "Registered") -> None:
    show_figures(registered.metrics)
    show_decision(registered)


def show_decision(registered: "Registered") -> None:
    version = f"{registered.name}/{registered.version}"
    if registered.decision.promoted:
        console.print(f"{version} is the champion. Licence of its data: {registered.licence}.")
    else:
        console.print(f"{version} stays the challenger. To overrule that: uncloak promote {version}", style="yellow")


def show_scored(rows: pl.DataFrame) -> None:
    """Each post on a line, with its spans in ⟦brackets⟧ and its quadruples below."""
    for row in rows.iter_rows(named=True):
        if row["status"] != "ok":
            verdict = Text(f"{row['status']:<22}", "dim")
        else:
            verdict = Text(
                f"{row['model']:<9} {row['score']:.2f} {'flagged' * row['flagged']:<7}", "red" * row["flagged"]
            )
        console.print(Text.assemble("  ", verdict, "  ", _marked(row["text"], row["spans"] or [])))
        for hit in (hit for hit in row["lexicon_hits"] or () if hit["disguise"]):
            console.print(
                printable(f"{'':28}{hit['text']} is {hit['term']} in disguise: {hit['disguise']}"), style="yellow"
            )
        for quad in row["quads"] or ():
            target = quad["target"]["text"] if quad["target"] else "(none)"
            groups = ", ".join(quad["groups"]) or "not hateful"
            console.print(
                printable(f"{'':28}target {target} | argument {quad['argument']['text']} | {groups}"), style="cyan"
            )


def _marked(text: str, spans: list[dict[str, Any]]) -> Text:
    text, marked, reached = printable(text), Text(), 0
    for span in spans:
        marked.append(text[reached : span["start"]]).append(f"⟦{text[span['start'] : span['end']]}⟧", "bold red")
        reached = span["end"]
    return marked.append(text[reached:])


def printable(text: str) -> str:
    """A post must not steer the terminal. Offsets stay as they are."""
    return "".join(" " if unicodedata.category(character) == "Cc" else character for character in text)
