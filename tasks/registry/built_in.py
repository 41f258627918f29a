"""Registers a built-in model where a home has no champion for its language."""

from pathlib import Path
from tempfile import TemporaryDirectory

from uncloak.features.featurizer import Featurizer
from uncloak.models.bundle import Bundle
from uncloak.tasks.built_in import NAMES, built_in_folders
from uncloak.tasks.registry.versions import Registry
from uncloak.warehouse.inputs.featurizer_files import FeaturizerFiles
from uncloak.warehouse.settings import Settings
from uncloak.warehouse.storage.locks import waiting_lock


def register_built_ins(model: str | None, settings: Settings) -> None:
    """Give each language that no model in production reads its built-in one. With `model`, only that one."""
    wanted = [name for name in settings.models if model in (None, name)]
    folders = {lang: folder for lang, folder in built_in_folders().items() if NAMES[lang] in wanted}
    if not folders:
        return
    with waiting_lock(settings.home.jobs / "built-in.lock"):
        try:
            registry = Registry(settings)
            champions = registry.champions()
        except Exception:  # What cannot be read may be a champion. The caller meets the same fault, and reports it.
            return
        read = {lang for version in champions if not version.reads_bio for lang in version.languages}
        taken = {version.name for version in champions}
        for lang, folder in folders.items():
            if lang not in read and NAMES[lang] not in taken:
                _register(Bundle(folder), NAMES[lang], registry, settings)


def _register(bundle: Bundle, name: str, registry: Registry, settings: Settings) -> None:
    from uncloak.tasks.registry import tracking  # Its plots are slow to import, and only a first run needs them.
    from uncloak.tasks.registry.register import register_bundle

    with TemporaryDirectory(prefix="built-in-", dir=settings.home.jobs) as scratch:
        # The package holds no copy of other projects' text tables. A version pins the installed ones, like any other.
        with bundle.derive(out := Path(scratch) / "bundle") as copy:
            Featurizer.load(copy.recipe.features, copy.featurizer).save(FeaturizerFiles(copy.featurizer))
        with tracking.tracked_run(registry, f"{name}, built in"):
            tracking.log_inputs(bundle.recipe, bundle.manifest.lineage)
            register_bundle.fn(out, name, settings)  # Not as a task: `evaluate` runs without Prefect.
