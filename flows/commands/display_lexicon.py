"""What the `lexicon` commands print."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from uncloak.flows.commands.display import console, one_line
from uncloak.lexicon_builder.build.revise import TERM_FORMS, difference
from uncloak.warehouse.inputs.examples import read_lexicon
from uncloak.warehouse.licences import OWN, strictest
from uncloak.warehouse.records import Entry

_PLURALS = {"allowed": "allowed phrases", "always_flag": "terms that always flag"}


def show_lexicons(files: Sequence[Path]) -> None:
    """Print each lexicon's file, contents, sources and licence, the oldest first."""
    for file in sorted(files, key=lambda file: file.stat().st_mtime):
        entries = read_lexicon(file)
        forms = Counter(
            f"{entry.lang} {_PLURALS.get(entry.form, f'{entry.form}s')}"
            for entry in entries
            if entry.form in TERM_FORMS
        )
        sources = sorted({source for entry in entries for source in entry.source.split("+")})
        licence = strictest([OWN, *(entry.licence for entry in entries)])
        contents = ", ".join(f"{count:,} {form}" for form, count in forms.items())
        summary = f"{contents}; from {', '.join(sources)}; {licence}" if forms else "empty"
        console.print(f"{file}\n  {summary}")
    if not files:
        console.print("No lexicon yet. Build one with: uncloak lexicon build vi-spans")


def show_difference(title: str, old: Sequence[Entry], new: Sequence[Entry]) -> None:
    """Print the terms that were added, removed and changed."""
    found = difference(old, new)
    console.print(
        f"{title}: {len(found.added):,} added, {len(found.removed):,} removed, {len(found.changed):,} changed"
    )
    for entry in found.added:
        console.print(one_line(f"+ {entry.term}  {_meaning(entry)}"), style="green")
    for entry in found.removed:
        console.print(one_line(f"- {entry.term}  {_meaning(entry)}"), style="red")
    for before, after in found.changed:
        console.print(one_line(f"~ {after.term}  {_meaning(before)} -> {_meaning(after)}"), style="yellow")


def _meaning(entry: Entry) -> str:
    return f"({', '.join([entry.form, *entry.categories])}) {entry.definition or ''}".rstrip()
