"""What the commands print."""

import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import IO, TYPE_CHECKING, Any

from rich.console import Console, ConsoleOptions, RenderableType
from rich.segment import Segment
from rich.table import Table
from rich.text import Text

from uncloak.flows.commands.terminal import SafeStream, printable

if TYPE_CHECKING:
    from uncloak.tasks.registry.register import Registered

_VERDICT_WIDTH = 22
_DETAIL_INDENT = " " * 28


class _SafeConsole(Console):
    """Makes the text printable before it is coloured, and so writes past the stream that would spell colours out."""

    @property  # type: ignore[misc]
    def file(self) -> IO[str]:
        return sys.stdout.raw if isinstance(sys.stdout, SafeStream) else sys.stdout

    def render(self, renderable: RenderableType, options: ConsoleOptions | None = None) -> Iterator[Segment]:
        for segment in super().render(renderable, options):
            yield Segment(printable(segment.text), segment.style)


console = _SafeConsole(markup=False, highlight=False, emoji=False, soft_wrap=True)


def show_figures(columns: Mapping[str, Mapping[str, Any]]) -> None:
    """Print a table with a column for each key, and a row for each figure that any of them has."""
    table = Table("", *columns, box=None)
    for name in dict.fromkeys(name for figures in columns.values() for name in figures):
        values = [figures.get(name, "") for figures in columns.values()]
        cells = [f"{value:.2f}" if isinstance(value, float) else str(value) for value in values]
        table.add_row(name, *cells)
    console.print(table)


def show_registered(registered: "Registered") -> None:
    """Print a new version's figures, and whether it was promoted."""
    show_figures(registered.metrics)
    show_decision(registered)


def show_decision(registered: "Registered") -> None:
    """Print whether a new version is the champion or the challenger."""
    version = f"{registered.name}/{registered.version}"
    if registered.decision.promoted:
        console.print(f"{version} is the champion. Licence of its data: {registered.licence}.")
    else:
        console.print(f"{version} stays the challenger. To overrule that: uncloak promote {version}", style="yellow")


def show_scored(rows: Iterable[Mapping[str, Any]]) -> None:
    """Print each post on a line, with a flag's spans in ⟦brackets⟧, and all else that was found in it below."""
    for row in rows:
        spans = (row["flagged"] and row["spans"]) or []
        console.print(Text.assemble("  ", _verdict(row), "  ", _highlighted(row["text"], spans)))
        if row["kind"]:
            _show_detail(row["kind"] + (f", against {', '.join(row['groups'])}" if row["groups"] else ""), "red")
        if reason := row.get("lifted"):
            _show_detail(f"lifted. {reason}", "cyan")
        for part in row["quoted"] or ():
            if part["flagged"]:
                _show_detail(f"it quotes abuse, scored {part['score']:.2f}: {part['text']}", "red")
        for hit in row["lexicon_hits"] or ():
            if hit["disguise"]:
                _show_detail(f"{hit['text']} is {hit['term']} in disguise: {hit['disguise']}", "yellow")
        for quad in row["quads"] or ():
            target = quad["target"]["text"] if quad["target"] else "(none)"
            groups = ", ".join(quad["groups"]) or "not hateful"
            _show_detail(f"target {target} | argument {quad['argument']['text']} | {groups}", "cyan")


def one_line(text: str) -> str:
    """The text with a space for each line break and tab, so that offsets stay as they are."""
    return re.sub(r"[\t\n\r]", " ", text)


def _verdict(row: Mapping[str, Any]) -> Text:
    if row["status"] != "ok":
        return Text(row["status"].ljust(_VERDICT_WIDTH), "dim")
    score = f"{row['model']:<9} {row['score']:.2f}"
    if row["flagged"]:
        return Text(f"{score} flagged".ljust(_VERDICT_WIDTH), "red")
    return Text(score.ljust(_VERDICT_WIDTH))


def _highlighted(text: str, spans: list[dict[str, Any]]) -> Text:
    text, highlighted, reached = one_line(text), Text(), 0
    for span in spans:
        highlighted.append(text[reached : span["start"]])
        highlighted.append(f"⟦{text[span['start'] : span['end']]}⟧", "bold red")
        reached = span["end"]
    return highlighted.append(text[reached:])


def _show_detail(detail: str, style: str) -> None:
    console.print(_DETAIL_INDENT + one_line(detail), style=style)
