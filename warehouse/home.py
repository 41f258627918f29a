"""Every place in `UNCLOAK_HOME`. Code takes its paths from here, so that `forget` can reach them all."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Home:
    """The folder that holds all state. docs/architecture.md has a map of it."""

    root: Path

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
