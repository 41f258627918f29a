"""Tasks that read input files into the warehouse."""

import logging
from pathlib import Path

from uncloak.features.lang.routing import detect_language
from uncloak.tasks.step import step
from uncloak.warehouse.crawl import ingest
from uncloak.warehouse.crawl.ingest import Counts, Staged
from uncloak.warehouse.crawl.parse import ReadOptions
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.settings import Settings
from uncloak.warehouse.storage.store import Warehouse

log = logging.getLogger(__name__)


@step
def read_files(files: list[Path], options: ReadOptions, settings: Settings) -> tuple[list[Staged], list[str]]:
    """Parse the files into the scratch folder. The second list says what is wrong with each unreadable one."""
    staged, problems = [], []
    for file in files:
        try:
            staged.append(ingest.stage(Warehouse(settings.home), file, options, settings.zone, detect_language))
        except UncloakError as error:
            problems.append(str(error))
        except (FileNotFoundError, PermissionError) as error:
            problems.append(f"Cannot read {file}: {error.strerror}")
    return staged, problems


@step
def store_posts(staged: list[Staged], run_id: str, settings: Settings) -> Counts:
    total = Counts()
    for file in staged:
        counts = ingest.commit(Warehouse(settings.home), file, run_id)
        log.info("%s: %s", file.file.name, counts)
        total += counts
    return total
