"""Every place in `UNCLOAK_HOME`. Code takes its paths from here, so that `forget` can reach them all."""

import os
import stat
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Home:
    """The folder that holds all state. docs/architecture.md has a map of it."""

    root: Path

    def places(self) -> dict[str, Path]:
        """Every place below, by its name."""
        return {name: getattr(self, name) for name, value in vars(Home).items() if isinstance(value, property)}

    def make_private(self) -> None:
        """Create the home for its owner alone, or close it to other users. What is shared with a group stays so."""
        self.root.mkdir(0o700, parents=True, exist_ok=True)
        _close(self.root)
        mode = self.root.stat().st_mode
        only_tables_are_shared = mode & stat.S_IXGRP and not mode & stat.S_IRGRP
        if only_tables_are_shared or mode & stat.S_IRWXO:  # Others pass through, so each place has to be closed.
            for folder in (self.staging, self.reports, self.jobs, self.logs, self.mlflow, self.prefect):
                with suppress(OSError):
                    folder.mkdir(0o700)
            for place in self.places().values():
                if place.parent == self.root and not (only_tables_are_shared and place == self.warehouse):
                    _close(place)

    @property
    def inbox(self) -> Path:
        """The folder that the nightly reads, unless `UNCLOAK_INBOX` names another."""
        return self.root / "inbox"

    @property
    def warehouse(self) -> Path:
        """The tables, a folder each."""
        return self.root / "warehouse"

    @property
    def staging(self) -> Path:
        """Files on their way into the warehouse, and its locks."""
        return self.root / "staging"

    @property
    def run_scratch(self) -> Path:
        """The parsed files and the shards of a scoring run."""
        return self.staging / "run"

    @property
    def set_aside(self) -> Path:
        """Damaged and stray files that were found in a table's folder."""
        return self.root / "set-aside"

    @property
    def reports(self) -> Path:
        """The HTML reports."""
        return self.root / "reports"

    @property
    def jobs(self) -> Path:
        """Unfinished trainings, a folder each."""
        return self.root / "jobs"

    @property
    def private(self) -> Path:
        """What an LLM said about posts. It is never shared, even where the rest is."""
        return self.root / "private"

    @property
    def private_jobs(self) -> Path:
        """Unfinished trainings that hold proxy labels."""
        return self.private / "jobs"

    @property
    def datasets(self) -> Path:
        """Downloaded public corpora."""
        return self.root / "datasets"

    @property
    def model_cache(self) -> Path:
        """Bundles downloaded from a team's own MLflow server."""
        return self.root / "cache" / "models"

    @property
    def mlflow(self) -> Path:
        """The embedded MLflow store."""
        return self.root / "mlflow"

    @property
    def mlflow_database(self) -> Path:
        """Its runs and its registry."""
        return self.mlflow / "mlflow.db"

    @property
    def mlflow_artifacts(self) -> Path:
        """Its bundles, plots and copies of the reports."""
        return self.mlflow / "artifacts"

    @property
    def prefect(self) -> Path:
        """The embedded Prefect store."""
        return self.root / "prefect"

    @property
    def logs(self) -> Path:
        """The servers' logs."""
        return self.root / "logs"

    @property
    def server_record(self) -> Path:
        """The addresses of a running `uncloak up`."""
        return self.root / "up.json"

    @property
    def export_profiles(self) -> Path:
        """The team's own descriptions of its crawlers' files."""
        return self.root / "profiles.toml"

    @property
    def demo(self) -> Path:
        """The home of `uncloak demo`."""
        return self.root / "demo"


def _close(path: Path) -> None:
    """If all users have access to a path of ours, take it from them, and from its group unless that was chosen."""
    with suppress(OSError):  # It is absent, or on a volume that is read-only or has no modes.
        state = path.lstat()
        is_ours = state.st_uid == os.geteuid() and not state.st_mode & stat.S_ISVTX  # Never a folder such as /tmp.
        if is_ours and state.st_mode & stat.S_IRWXO and not path.is_symlink():
            group_was_chosen = state.st_gid != os.getegid() or state.st_mode & stat.S_ISGID
            closed = stat.S_IRWXO if group_was_chosen else stat.S_IRWXO | stat.S_IRWXG
            path.chmod(stat.S_IMODE(state.st_mode) & ~closed)
