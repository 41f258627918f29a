"""One stage's optimiser: AdamW with a schedule, adversarial training and weight averaging."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from uncloak.models.encoders.batch import Batch
from uncloak.models.families.base import Family
from uncloak.models.hardware import Hardware
from uncloak.models.recipes.schema import Stage
from uncloak.warehouse.errors import UncloakError

AVERAGE_EVERY = 4


class Optimizer:
    """The optimiser of the parameters that one stage trains. It freezes the others."""

    def __init__(self, model: Family, stage: Stage, steps: int, hardware: Hardware) -> None:
        self.model, self.steps, self.hardware = model, steps, hardware
        self.settings = model.recipe.train
        groups = []
        for part, parameters in model.parts().items():
            for parameter in parameters:
                parameter.requires_grad_(part in stage.trainable)
            if part in stage.trainable:
                peak = stage.head_rate if part == "head" else stage.rate
                groups.append({"params": [p for p in parameters if p.ndim > 1], "peak": peak})
                groups.append({"params": [p for p in parameters if p.ndim <= 1], "peak": peak, "weight_decay": 0.0})
        self.parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
        self.adamw = torch.optim.AdamW(groups, weight_decay=self.settings.weight_decay, fused=True)
        self.average = [parameter.detach().clone() for parameter in self.parameters] if self.settings.averaging else []

    def step(self, number: int, batch: Batch, targets: Sequence[Any]) -> float:
        """Learn from one batch as step `number` of the stage, and return its loss."""
        self.model.train()
        loss = self._gradients(batch, targets)
        mean_loss, norm = torch.stack([loss, nn.utils.clip_grad_norm_(self.parameters, 1.0, foreach=True)]).tolist()
        if not math.isfinite(norm):
            raise UncloakError("Training diverged: the gradient is not finite. Lower the stage's rate.")
        for group in self.adamw.param_groups:
            group["lr"] = group["peak"] * self._schedule(number)
        self.adamw.step()
        self.adamw.zero_grad()
        if self.average and number % AVERAGE_EVERY == 0:
            # The average looks back over `averaging` of the steps so far, whatever the size of the data.
            weight = min(1.0, AVERAGE_EVERY / (self.settings.averaging * number + 1))
            for average, parameter in zip(self.average, self.parameters, strict=True):
                average.lerp_(parameter.detach(), weight)
        return mean_loss

    def _gradients(self, batch: Batch, targets: Sequence[Any]) -> Tensor:
        if not self.settings.adversarial:
            return self._backward(batch, targets)
        # The fast gradient method: learn also from the embeddings, moved the way that raises the loss most.
        probe = torch.zeros(
            sum(batch.lengths), self.model.encoder.words.embedding_dim, device=batch.device, requires_grad=True
        )
        loss = self._backward(replace(batch, perturbation=probe), targets)
        assert probe.grad is not None
        nudge = self.settings.adversarial * probe.grad / probe.grad.norm().clamp(min=1e-12)
        self._backward(replace(batch, perturbation=nudge), targets)
        return loss

    def _backward(self, batch: Batch, targets: Sequence[Any]) -> Tensor:
        with self.hardware.autocast():
            outputs = self.model(batch)
        loss: Tensor = self.model.loss(outputs, batch, targets)
        loss.backward()
        return loss.detach()

    def _schedule(self, number: int) -> float:
        warmup = int(self.settings.warmup * self.steps)
        if number < warmup:
            return (number + 1) / warmup
        done = (number - warmup) / (self.steps - warmup)
        if self.settings.schedule == "linear":
            return 1 - done
        if self.settings.schedule == "cosine":
            return (1 + math.cos(math.pi * done)) / 2
        return 1.0

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """A block inside which the model has its averaged weights, if the recipe keeps any."""
        self._swap()
        try:
            yield
        finally:
            self._swap()

    def _swap(self) -> None:
        for place, average in enumerate(self.average):
            self.average[place], self.parameters[place].data = self.parameters[place].data, average

    def weights(self) -> list[Tensor]:
        """The present values of the trained parameters."""
        return [parameter.detach() for parameter in self.parameters]

    def load_weights(self, weights: Sequence[Tensor]) -> None:
        """Set the trained parameters to what `weights` returned."""
        for parameter, weight in zip(self.parameters, weights, strict=True):
            parameter.detach().copy_(weight)

    def state(self) -> dict[str, Any]:
        """All that is needed to resume: the weights, their average and AdamW's moments."""
        return {"weights": self.weights(), "adamw": self.adamw.state_dict(), "average": self.average}

    def load_state(self, state: dict[str, Any]) -> None:
        """Resume from what `state` returned."""
        self.load_weights(state["weights"])
        self.adamw.load_state_dict(state["adamw"])
        self.average = [average.to(self.hardware.device) for average in state["average"]]
