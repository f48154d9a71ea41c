"""One network's optimizer step, in one process or several."""

from collections.abc import Sequence

import torch
from accelerate import Accelerator

from turnwise.engine.vls.learner import WeightGroup

MAX_NORM = 1.0


class Optimizer:
    def __init__(self, groups: Sequence[WeightGroup], accelerator: Accelerator, learning_rate: float) -> None:
        self._accelerator = accelerator
        self._weights = [weight for group in groups for weight in group.weights]
        self._peaks = [learning_rate * group.rate for group in groups]
        params = [{"params": group.weights} for group in groups]
        self._adam = torch.optim.AdamW(params, betas=(0.9, 0.98), weight_decay=0.01, fused=True)

    def step(self, rate: float) -> None:
        """Apply the gradients at `rate` times the peak learning rate, and free them."""
        if self._accelerator.num_processes > 1:
            # Averaged here and not by DDP, which wants one forward pass through one module for each backward pass.
            for weight in self._weights:
                gradient = torch.zeros_like(weight) if weight.grad is None else weight.grad
                weight.grad = self._accelerator.reduce(gradient, "mean")
        self._accelerator.clip_grad_norm_(self._weights, MAX_NORM)
        for group, peak in zip(self._adam.param_groups, self._peaks, strict=True):
            group["lr"] = peak * rate
        self._adam.step()
        self._adam.zero_grad()
