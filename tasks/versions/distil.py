"""Rebuilds a built-in model from a trained default model, and writes its model card."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from jinja2 import Template

from uncloak.models.bundle import Bundle
from uncloak.models.hardware import Hardware
from uncloak.models.job import Job
from uncloak.models.training.student_alone import train_student
from uncloak.tasks.predictor import Predictor
from uncloak.tasks.prepare.student_job import write_student_job
from uncloak.tasks.registry.versions import Registry
from uncloak.tasks.versions.outside_suite import outside_suite, reported
from uncloak.warehouse.datasets.corpora import CORPORA
from uncloak.warehouse.datasets.downloads import SOURCES
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.licences import PERMISSIVE
from uncloak.warehouse.settings import Settings

CARD = "README.md"
MOST_BYTES = 15_000_000
BACKBONE_LICENCES = {
    "google-bert/bert-base-chinese": "Apache-2.0",
    "FacebookAI/xlm-roberta-base": "MIT",
    "distilbert/distilroberta-base": "Apache-2.0",
}


def distil_built_in(model: str, out: Path, generated: int, unlabelled: int, epochs: int, settings: Settings) -> Bundle:
    """Write a student of `model`, a bundle's folder or a registered model, to `out`. An earlier one is replaced."""
    if out.exists() and (out.is_file() or any(out.iterdir())) and not Bundle(out).is_student_alone:
        raise UncloakError(f"{out} is neither an empty folder nor a built-in model. Give --out a new one.")
    teacher = _find(model, settings)
    teacher.verify()
    hardware = Hardware.choose(settings.device, settings.precision)
    with TemporaryDirectory(prefix="uncloak-distil-") as scratch:  # It holds public posts only.
        job = Job(Path(scratch))
        teacher_ids = write_student_job(teacher, generated, unlabelled, epochs, job, settings)
        student = train_student(job, teacher, teacher_ids, job.folder / "bundle", hardware)
        if (size := sum(path.stat().st_size for path in student.folder.rglob("*"))) > MOST_BYTES:
            raise UncloakError(f"The student takes {size / 1e6:.1f} MB, and the limit is {MOST_BYTES / 1e6:.0f} MB.")
        card = _model_card(Predictor(student.folder, hardware), teacher, settings)
        shutil.rmtree(out, ignore_errors=True)
        with student.derive(out) as final:
            (final.folder / CARD).write_text(card, "utf-8")
    return Bundle(out)


def _find(model: str, settings: Settings) -> Bundle:
    if (Path(model) / "manifest.json").is_file():
        return Bundle(Path(model))
    registry = Registry(settings)
    return Bundle(registry.bundle_folder(registry.resolve(model)))


def _model_card(student: Predictor, teacher: Bundle, settings: Settings) -> str:
    recipe, manifest = student.bundle.recipe, student.bundle.manifest
    lists = [name for name in teacher.recipe.lexicon.lists if name in SOURCES and SOURCES[name].licence in PERMISSIVE]
    template = Template(Path(__file__).with_name("model_card.md.jinja").read_text("utf-8"), trim_blocks=True)
    return template.render(
        recipe=recipe,
        manifest=manifest,
        backbone_licence=BACKBONE_LICENCES.get(recipe.backbone, "see its page"),
        corpora=[SOURCES[CORPORA[name].source] for name in manifest.lineage.dataset.split("+")],
        lists=[SOURCES[name] for name in lists],
        outside=reported(outside_suite(student, settings)),
    )
