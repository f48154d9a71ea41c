"""One network's optimizer step, in one process or several."""

import torch
from accelerate import Accelerator

from turnwise.engine.vls.network import Network

PART_RATE = 10.0  # symbols' vectors start from next to nothing, and need longer strides than pretrained weights
MAX_NORM = 1.0


class Optimizer:
    def __init__(self, network: Network, accelerator: Accelerator, learning_rate: float) -> None:
        self._accelerator = accelerator
        pretrained = [weight for weight in network.backbone.parameters() if weight.requires_grad]
        parts = [network.inputs, network.outputs, network.probes]
        self._weights = [*pretrained, *parts]
        self._peaks = (learning_rate, learning_rate * PART_RATE)
        groups = [{"params": pretrained}, {"params": parts}]
        self._adam = torch.optim.AdamW(groups, betas=(0.9, 0.98), weight_decay=0.01, fused=True)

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
