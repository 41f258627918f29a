"""The one training loop. It leaves enough in `checkpoints` to continue after a kill with the same result."""

import logging
import math
import random
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm

from uncloak.models.batching import Batch, training_batches
from uncloak.models.family import Family
from uncloak.models.hardware import Hardware, release_freed_memory
from uncloak.models.job import Side
from uncloak.models.metrics import Metrics, headline
from uncloak.models.optimization import Optimization
from uncloak.models.recipe import Stage
from uncloak.models.scorer import Scorer
from uncloak.models.validation import validate
from uncloak.warehouse.atomic import atomic

log = logging.getLogger(__name__)

CHECKPOINT_SECONDS = 300
RELEASE_EVERY = 8


@dataclass
class Progress:
    """How far one stage has come."""

    step: int = 0
    loss: float = 0.0
    seconds: float = 0.0
    epochs: list[Metrics] = field(default_factory=list)

    @property
    def best_epoch(self) -> int:
        """Among equally good epochs, the last."""
        return max(range(len(self.epochs)), key=lambda epoch: (self.epochs[epoch]["validation_headline"], epoch))


class Trainer:
    def __init__(self, model: Family, train: Side, validation: Side, hardware: Hardware, checkpoints: Path) -> None:
        self.model, self.validation, self.hardware, self.checkpoints = model, validation, hardware, checkpoints
        self.recipe = model.recipe
        self.glyphs = train.features.glyphs
        posts = list(zip(train.examples, train.features.posts, strict=True))
        self.windows = [window for _, windows in posts for window in windows]
        self.targets = [model.targets(window, example.gold) for example, windows in posts for window in windows]
        self.steps_per_epoch = math.ceil(len(self.windows) / self.recipe.train.batch_size)
        self._saved_at = time.monotonic()

    def fit(self, on_epoch: Callable[[Sequence[Metrics]], None]) -> list[Metrics]:
        """Run every stage, leaving the model with the last one's best weights. `on_epoch` gets the curve so far."""
        curve: list[Metrics] = []
        for number, stage in enumerate(self.recipe.stages):
            curve.extend(self._stage(number, stage, lambda epochs: on_epoch([*curve, *epochs])))
        return curve

    def _stage(self, number: int, stage: Stage, on_epoch: Callable[[Sequence[Metrics]], None]) -> list[Metrics]:
        optimization = Optimization(self.model, stage, stage.epochs * self.steps_per_epoch, self.hardware)
        latest, progress = self.checkpoints / f"{number}-latest.pt", Progress()
        if latest.exists():
            saved = torch.load(latest, "cpu", weights_only=True)
            progress = Progress(**saved["progress"])
            optimization.load_state(saved.pop("optimization"))
            log.info("Resuming stage %d from step %d", number + 1, progress.step)

        def best_file(epoch: int) -> Path:
            return self.checkpoints / f"{number}-best-{epoch}.pt"

        def checkpoint() -> None:
            _save({"progress": asdict(progress), "optimization": optimization.state()}, latest)
            self._saved_at = time.monotonic()

        while (epoch := len(progress.epochs)) < stage.epochs and (
            not epoch or epoch - progress.best_epoch <= stage.patience
        ):
            self._epoch(number, stage, optimization, progress, checkpoint)
            with optimization.averaged():
                progress.epochs.append(self._summary(number, progress))
                if progress.best_epoch == epoch:
                    _save(optimization.weights(), best_file(epoch))
            progress.loss = progress.seconds = 0.0
            checkpoint()
            for superseded in set(range(epoch)) - {progress.best_epoch}:
                best_file(superseded).unlink(missing_ok=True)
            on_epoch(progress.epochs)
        optimization.load_weights(torch.load(best_file(progress.best_epoch), "cpu", weights_only=True))
        return progress.epochs

    def _epoch(
        self, number: int, stage: Stage, optimization: Optimization, progress: Progress, checkpoint: Callable[[], None]
    ) -> None:
        epoch, settings = len(progress.epochs), self.recipe.train
        lengths = [len(window) for window in self.windows]
        batches = training_batches(lengths, settings.batch_size, f"{settings.seed}:{number}:{epoch}")
        done = progress.step - epoch * len(batches)
        label = f"Epoch {epoch + 1}/{stage.epochs}"
        for chosen in tqdm(batches[done:], label, len(batches), initial=done, leave=False, disable=None):
            started = time.monotonic()
            # Seeding each step spares the checkpoint the generators' states.
            torch.manual_seed(random.Random(f"{settings.seed}:{number}:{progress.step}").getrandbits(32))
            batch = Batch([self.windows[index] for index in chosen], self.glyphs, self.hardware.device)
            progress.loss += optimization.step(progress.step, batch, [self.targets[index] for index in chosen])
            progress.step += 1
            if progress.step % RELEASE_EVERY == 0:
                release_freed_memory()
            progress.seconds += time.monotonic() - started
            if time.monotonic() - self._saved_at > CHECKPOINT_SECONDS:
                checkpoint()

    def _summary(self, number: int, progress: Progress) -> Metrics:
        _, metrics = validate(Scorer(self.model, self.hardware), *self.validation)
        quality, loss = headline(self.recipe.kind, metrics), progress.loss / self.steps_per_epoch
        log.info(
            "Stage %d, epoch %d: loss %.4f, validation F1 %.2f, %.0f s",
            *(number + 1, len(progress.epochs) + 1, loss, quality, progress.seconds),
        )
        summary = {"stage": number + 1, "train_loss": loss, "seconds": progress.seconds, "validation_headline": quality}
        return summary | {f"validation_{name}": value for name, value in metrics.items()}


def _save(state: Any, path: Path) -> None:
    with atomic(path) as draft, draft.open("wb") as file:
        torch.save(state, file)
