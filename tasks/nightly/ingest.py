"""Tasks that read input files into the warehouse."""

import logging
from contextlib import suppress
from functools import partial
from pathlib import Path

from uncloak.features.lang.routing import route
from uncloak.tasks.faults import describe, quoting_no_post
from uncloak.tasks.step import step
from uncloak.warehouse.crawl.aliases import upgraded_at
from uncloak.warehouse.crawl.ingest import LISTED_FILES, Counts, commit, deliveries
from uncloak.warehouse.crawl.parse import ReadOptions
from uncloak.warehouse.crawl.staging import Reader, Staged, stage_files
from uncloak.warehouse.errors import printable_path
from uncloak.warehouse.files.profiles import load_profiles
from uncloak.warehouse.language_codes import language_code
from uncloak.warehouse.settings import Settings
from uncloak.warehouse.storage.store import Warehouse

log = logging.getLogger(__name__)


def unread_files(files: list[Path], options: ReadOptions, settings: Settings) -> list[Path]:
    """Those of the inbox's files that are new, have changed, or would be read in another way than last time."""
    reader, known = _reader(options, settings), deliveries(Warehouse(settings.home))

    def is_unread(file: Path) -> bool:
        with suppress(OSError):  # The attempt to read it will say what is wrong.
            return reader.delivery(file) not in known
        return True

    return [file for file in files if not reader.profiles.passes_over(file) and is_unread(file)]


@step
@quoting_no_post()
def read_files(
    files: list[Path], options: ReadOptions, settings: Settings, folder: Path
) -> tuple[list[Staged], list[str]]:
    """Parse the files into `folder`. The second list says what is wrong with each unreadable one."""
    staged, errors = stage_files(files, _reader(options, settings), folder)
    return staged, [_problem(file, error) for file, error in errors.items()]


@step
@quoting_no_post()
def store_posts(staged: list[Staged], run_id: str, settings: Settings) -> Counts:
    """Commit the parsed files. Call it under the warehouse's lock."""
    total = Counts()
    for batch in staged:
        counts = commit(Warehouse(settings.home), batch, run_id)
        if len(counts) > LISTED_FILES:
            log.info("%d files: %s", len(counts), sum(counts, Counts()))
        else:
            for delivery, count in zip(batch.deliveries, counts, strict=True):
                log.info("%s: %s", Path(delivery.file).name, count)
        total = sum(counts, total)
    return total


def _reader(options: ReadOptions, settings: Settings) -> Reader:
    profiles = load_profiles(settings.home.export_profiles, settings.inbox)
    router = partial(route, assumed=language_code(options.lang)) if options.lang else route
    with_former = upgraded_at(Warehouse(settings.home)) is not None
    return Reader(options, profiles, settings.zone, router, settings.inbox, with_former)


def _problem(file: Path, error: Exception) -> str:
    """A sentence that names the file, and is safe to store and print."""
    name = printable_path(file)
    cause = printable_path(describe(error).replace(str(file), name).encode(errors="backslashreplace").decode())
    return cause if name in cause else f"Cannot read {name}: {cause}"
