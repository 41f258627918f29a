"""Gives verdicts on a few texts at once, and stores nothing. Every import on this path is paid for by each call."""

import json
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from uncloak.features.lang.routing import detect_language
from uncloak.models.bundle import Bundle
from uncloak.models.hardware import Hardware
from uncloak.tasks.built_in import NAMES, built_in_folders
from uncloak.tasks.predictor import VERDICTS, Predictor
from uncloak.tasks.registry.champion_folders import Folders, champion_folders
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.language_codes import chosen_language
from uncloak.warehouse.records import MAX_TEXT
from uncloak.warehouse.settings import Settings
from uncloak.warehouse.tables.scores import UNSUPPORTED, WHY_LIFTED

Row = dict[str, Any]


class Model(NamedTuple):
    """A champion, or a built-in model, which has no version."""

    name: str
    version: int | None
    bundle: Bundle


def check_texts(texts: Sequence[str], lang: str | None, settings: Settings) -> list[Row]:
    """For each text: itself, its language, the model that decided, the columns of `VERDICTS`, and `lifted`."""
    _refuse_bad_texts(texts)
    given = chosen_language(lang)
    langs = [given or detect_language(text) for text in texts]
    rows: list[Row] = [
        {"text": text, "lang": code, "model": None, "model_version": None, **dict.fromkeys(VERDICTS.names)}
        | {"status": UNSUPPORTED if text.strip() else "empty", "lifted": None}
        for text, code in zip(texts, langs, strict=True)
    ]
    with champion_folders(settings) as champions:
        for code in dict.fromkeys(langs):
            in_language = [row for row in rows if row["lang"] == code]
            for model in _deciding_models(code, champions):
                predictor = _predictor(model.bundle.folder, _hardware(settings), settings.fast_tier)
                for row, found in zip(in_language, predictor.rows([row["text"] for row in in_language]), strict=True):
                    verdict = dict.fromkeys(VERDICTS.names) | json.loads(json.dumps(found))  # Tuples become lists.
                    if row["model"] is None or _strength(verdict) > _strength(row):
                        row.update(verdict, model=model.name, model_version=model.version)
            _lift_flags([row for row in in_language if row["rests_on"]], code, champions, settings)
    return rows


def _refuse_bad_texts(texts: Sequence[object]) -> None:
    for number, text in enumerate(texts, 1):
        if not isinstance(text, str):
            raise UncloakError(f"Text {number} is of type {type(text).__name__}, not a string.")
        if len(text) > MAX_TEXT:
            raise UncloakError(f"Text {number} is longer than the limit of {MAX_TEXT:,} characters.")
        if text.encode(errors="replace").decode() != text:
            raise UncloakError(f"Text {number} is not valid Unicode. Is the terminal's encoding UTF-8?")


def _deciding_models(lang: str, champions: Folders) -> list[Model]:
    """The champions whose verdict on a language would count in the nightly, or else its built-in model."""
    models = [Model(name, number, Bundle(folder)) for (name, number), folder in champions.items()]
    readers = [model for model in models if lang in model.bundle.languages and not model.bundle.recipe.reclaims]
    if readers:
        return [model for model in readers if model.bundle.recipe.output != "quads"] or readers
    folder = built_in_folders().get(lang)
    return [Model(NAMES[lang], None, Bundle(folder))] if folder else []


def _strength(verdict: Row) -> tuple[bool, bool, float]:
    return bool(verdict["flagged"]), not verdict["rests_on"], verdict["score"] or 0


def _lift_flags(rows: list[Row], lang: str, champions: Folders, settings: Settings) -> None:
    """Lift the flags that rest on slurs which a champion finds harmless, as the current verdicts would."""
    for bundle in map(Bundle, champions.values() if rows else ()):
        if bundle.recipe.dual.lift and lang in bundle.languages:
            predictor = _predictor(bundle.folder, _hardware(settings), settings.fast_tier)
            for row, use in zip(rows, predictor.rows([row["text"] for row in rows]), strict=True):
                if set(row["rests_on"]) <= set(use.get("harmless_slurs", ())):
                    row.update(flagged=False, kind=None, groups=None, lifted=WHY_LIFTED + ", ".join(row["rests_on"]))


def _hardware(settings: Settings) -> Hardware:
    """The CPU in fp32, unless the settings name another: a GPU or the int8 kernels take too long to start."""
    device = "cpu" if settings.device == "auto" else settings.device
    return Hardware.choose(device, "fp32" if settings.precision == "auto" else settings.precision)


@lru_cache(maxsize=4)
def _predictor(folder: Path, hardware: Hardware, fast_tier: bool) -> Predictor:
    """A model stays loaded, for a program that calls `uncloak.check` again."""
    return Predictor(folder, hardware, fast_tier)
