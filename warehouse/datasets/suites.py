"""Test posts that others wrote to trip a model up. Nothing is trained on them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from uncloak.warehouse.datasets.corpora import CLOAKED, cloak_rows, csv_rows
from uncloak.warehouse.datasets.downloads import fetch
from uncloak.warehouse.records import Annotation, Example, ExtraText
from uncloak.warehouse.settings import Settings

HATECHECK = "hatecheck"


def cloaked_forms(examples: Sequence[Example], settings: Settings) -> Iterator[ExtraText]:
    """ToxiCloakCN's rewritings of the held-out posts of `toxicn-cloak`."""
    tested = [origin for origin, e in enumerate(examples) if e.corpus == "toxicn-cloak" and e.split == "test"]
    if not tested:
        return
    validating = {e.text: origin for origin, e in enumerate(examples) if e.split == "validation"}
    originals = cloak_rows("original", settings)
    for form in list(CLOAKED)[1:]:
        for row, (text, _) in enumerate(cloak_rows(form, settings)):
            origin = validating.get(originals[row][0]) if row % 3 else tested[row // 3]
            if origin is not None:
                yield ExtraText(replace(examples[origin], text=text, corpus="toxicloakcn"), form, origin)


def mandarin_hatecheck(settings: Settings) -> list[ExtraText]:
    """Each case's kind is its function and its target group, with a slash between."""
    path = fetch("multilingual-hatecheck", "MHC Final Cases/hatecheck_cases_final_mandarin.csv", settings)
    return [
        ExtraText(
            Example(row["test_case"], Annotation(float(row["label_gold"] == "hateful")), HATECHECK, "test"),
            f"{row['functionality']}/{row['target_ident']}",
        )
        for row in csv_rows(path)
    ]
