"""The optimizer of one model: its step, in one process or several, and its state on disk."""

from collections.abc import Sequence
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from turnwise.engine.vls.common.learner import WeightGroup
from turnwise.engine.vls.training.distributed import average_gradients

MAX_NORM = 1.0
MOMENTS = ("exp_avg", "exp_avg_sq")


class Optimizer:
    """AdamW with clipping and loss scaling, on gradients averaged over the ranks."""

    def __init__(
        self,
        groups: Sequence[WeightGroup],
        scaler: torch.amp.GradScaler,
        *,
        learning_rate: float,
        betas: tuple[float, float],
    ) -> None:
        self.weights = [weight for group in groups for weight in group.weights]
        self._scaler = scaler
        self._peaks = [learning_rate * group.rate for group in groups]
        params = [{"params": group.weights} for group in groups]
        self._adam = torch.optim.AdamW(params, betas=betas, weight_decay=0.01, fused=True)

    def step(self, rate: float) -> bool:
        """Apply the gradients at `rate` times the peak learning rate, and free them. Says whether there were any."""
        # Averaged while still scaled, so that an overflow in one process makes all of them skip the step.
        average_gradients(self.weights)
        if all(weight.grad is None for weight in self.weights):
            return False
        self._scaler.unscale_(self._adam)
        torch.nn.utils.clip_grad_norm_(self.weights, MAX_NORM)
        for group, peak in zip(self._adam.param_groups, self._peaks, strict=True):
            group["lr"] = peak * rate
        self._scaler.step(self._adam)
        self._adam.zero_grad()
        return True

    def save(self, path: Path) -> None:
        states = self._adam.state_dict()["state"]
        tensors = {f"{number}/{name}": each.cpu() for number, state in states.items() for name, each in state.items()}
        try:
            save_file(tensors, path, {"weights": str(len(self.weights))})
        except SafetensorError as error:
            raise OSError(f"{path}: {error}") from error

    def load(self, path: Path) -> None:
        """If the settings now train other weights, the optimizer starts afresh."""
        states = {}
        with safe_open(path, "pt") as file:
            if int(file.metadata()["weights"]) != len(self.weights):
                return
            for number in {int(key.partition("/")[0]) for key in file.keys()}:  # noqa: SIM118
                weight = self.weights[number]
                states[number] = {name: _grown(file.get_tensor(f"{number}/{name}"), weight) for name in MOMENTS}
                states[number]["step"] = file.get_tensor(f"{number}/step").clone()
        self._adam.load_state_dict(self._adam.state_dict() | {"state": states})


def _grown(moment: Tensor, weight: Tensor) -> Tensor:
    """A weight gains rows at its end for slots and acts that are new since the moment was saved."""
    whole = torch.zeros_like(weight)
    whole[: len(moment)] = moment
    return whole
