"""The one training loop. It leaves enough in `checkpoints` to continue after a kill with the same result."""

import logging
import random
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm

from uncloak.models.encoders.batch import Batch
from uncloak.models.families.base import Family
from uncloak.models.hardware import Hardware, release_freed_memory
from uncloak.models.job import Dataset
from uncloak.models.metrics.measures import Metrics, headline
from uncloak.models.recipes.schema import Stage
from uncloak.models.scoring.scorer import Scorer
from uncloak.models.training.optimizer import Optimizer
from uncloak.models.training.samples import Samples
from uncloak.models.training.tune_thresholds import validate
from uncloak.warehouse.storage.atomic import atomic

log = logging.getLogger(__name__)

CHECKPOINT_SECONDS = 300
RELEASE_EVERY = 8

OnEpoch = Callable[[Sequence[Metrics]], None]


@dataclass
class Progress:
    """How far one stage has come."""

    step: int = 0
    loss: float = 0.0
    seconds: float = 0.0
    epochs: list[Metrics] = field(default_factory=list)

    @property
    def best_epoch(self) -> int:
        """The epoch that did best on validation; among equals, the last."""
        return max(range(len(self.epochs)), key=lambda epoch: (self.epochs[epoch].get("validation_headline", 0), epoch))

    def goes_on(self, stage: Stage) -> bool:
        """Whether the stage has epochs left, and its patience has not run out."""
        done = len(self.epochs)
        return done < stage.epochs and (not done or done - self.best_epoch <= stage.patience)


class Trainer:
    """The trainer of one model, a stage at a time."""

    def __init__(self, model: Family, hardware: Hardware, checkpoints: Path) -> None:
        self.model, self.hardware, self.checkpoints = model, hardware, checkpoints
        self._saved_at = time.monotonic()

    def fit(
        self, name: str, stage: Stage, samples: Samples, validation: Dataset | None, on_epoch: OnEpoch | None = None
    ) -> list[Metrics]:
        """Run one stage, and leave the model with its best weights or, without `validation`, its last.

        `on_epoch` gets the stage's curve so far.
        """
        settings = self.model.recipe.train
        seed = f"{settings.seed}:{name}"
        plan = [samples.batches(epoch, settings.batch_size, f"{seed}:{epoch}") for epoch in range(stage.epochs)]
        self.model.begin(stage, [target for batch in plan[0] for _, target in batch])
        optimizer, progress = Optimizer(self.model, stage, sum(map(len, plan)), self.hardware), Progress()
        if self._file(name, "latest").exists():
            saved = torch.load(self._file(name, "latest"), "cpu", weights_only=True)
            progress = Progress(**saved["progress"])
            optimizer.load_state(saved.pop("optimization"))
            log.info("Resuming stage %s from step %d", name, progress.step)
        while progress.goes_on(stage):
            epoch = len(progress.epochs)
            batches, done = plan[epoch], progress.step - sum(map(len, plan[:epoch]))
            label = f"Epoch {epoch + 1}/{stage.epochs}"
            for batch in tqdm(batches[done:], label, len(batches), initial=done, leave=False, disable=None):
                windows, targets = zip(*batch, strict=True)
                self._step(seed, optimizer, progress, Batch(windows, samples.glyphs, self.hardware.device), targets)
                if time.monotonic() - self._saved_at > CHECKPOINT_SECONDS:
                    self._checkpoint(name, optimizer, progress)
            self._end_epoch(name, optimizer, progress, validation, len(batches))
            if on_epoch:
                on_epoch(progress.epochs)
        optimizer.load_weights(torch.load(self._file(name, f"best-{progress.best_epoch}"), "cpu", weights_only=True))
        return progress.epochs

    def _step(self, seed: str, optimizer: Optimizer, progress: Progress, batch: Batch, targets: Sequence[Any]) -> None:
        started = time.monotonic()
        # Seeding each step spares the checkpoint the generators' states.
        torch.manual_seed(random.Random(f"{seed}:{progress.step}").getrandbits(32))
        progress.loss += optimizer.step(progress.step, batch, targets)
        progress.step += 1
        if progress.step % RELEASE_EVERY == 0 and self.hardware.device.type == "cpu":
            release_freed_memory()
        progress.seconds += time.monotonic() - started

    def _end_epoch(
        self, name: str, optimizer: Optimizer, progress: Progress, validation: Dataset | None, steps: int
    ) -> None:
        epoch, loss = len(progress.epochs), progress.loss / steps
        summary, shown = {"train_loss": loss, "seconds": progress.seconds}, f"loss {loss:.4f}"
        with optimizer.averaged():
            if validation:
                _, metrics = validate(Scorer(self.model, self.hardware), validation.examples, validation.features)
                quality = headline(self.model.recipe.output, metrics)
                summary |= {f"validation_{key}": value for key, value in ({"headline": quality} | metrics).items()}
                shown += f", validation F1 {quality:.2f}"
            progress.epochs.append(summary)
            if progress.best_epoch == epoch:
                _save(optimizer.weights(), self._file(name, f"best-{epoch}"))
        log.info("Stage %s, epoch %d: %s, %.0f s", name, epoch + 1, shown, progress.seconds)
        progress.loss = progress.seconds = 0.0
        self._checkpoint(name, optimizer, progress)
        for superseded in set(range(epoch)) - {progress.best_epoch}:
            self._file(name, f"best-{superseded}").unlink(missing_ok=True)

    def _checkpoint(self, name: str, optimizer: Optimizer, progress: Progress) -> None:
        _save({"progress": asdict(progress), "optimization": optimizer.state()}, self._file(name, "latest"))
        self._saved_at = time.monotonic()

    def _file(self, name: str, which: str) -> Path:
        return self.checkpoints / f"stage-{name}-{which}.pt"


def _save(state: Any, path: Path) -> None:
    with atomic(path) as draft, draft.open("wb") as file:
        torch.save(state, file)
