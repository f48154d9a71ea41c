"""Orthant-wise limited-memory quasi-Newton (Andrew and Gao 2007): minimises f(w) + Σ l1_k |w_k| for smooth f."""

import math
import time
from collections import deque
from collections.abc import Callable

import numpy as np

from turnwise.engine.crf.belief_propagation import Floats

MEMORY = 10
HALVINGS = 20
# These steps are taken even after the deadline. They cost little, and without them the features were read in vain.
FIRST_STEPS = 8


def minimise(
    objective: Callable[[Floats], tuple[float, Floats]],
    start: Floats,
    l1: Floats,
    *,
    iterations: int = 200,
    tolerance: float = 1e-5,
    deadline: float = math.inf,
) -> Floats:
    """The minimum, or the best point by `deadline` on `time.monotonic`. `objective` gives f and its gradient."""
    weights = start
    smooth, gradient = objective(weights)
    loss = smooth + l1 @ np.abs(weights)
    history: deque[tuple[Floats, Floats]] = deque(maxlen=MEMORY)
    losses = deque([loss], maxlen=5)
    for iteration in range(iterations):
        slope = _pseudo_gradient(weights, gradient, l1)
        if not slope.any() or (iteration >= FIRST_STEPS and time.monotonic() > deadline):
            break
        direction = -_inverse_hessian_times(slope, history)
        # Only a weight at zero must leave in the direction of descent. Holding the others to it slows convergence.
        direction[(weights == 0) & (direction * slope >= 0)] = 0
        orthant = np.where(weights == 0, -np.sign(slope), np.sign(weights))
        for halving in range(HALVINGS):
            trial = weights + direction / 2**halving
            trial[trial * orthant < 0] = 0
            smooth, trial_gradient = objective(trial)
            trial_loss = smooth + l1 @ np.abs(trial)
            if trial_loss <= loss + 1e-4 * min(0.0, slope @ (trial - weights)):
                break
        else:
            break
        step, bend = trial - weights, (trial_gradient - gradient) * (trial != weights)
        if step @ bend > 1e-12:
            history.append((step, bend))
        weights, gradient, loss = trial, trial_gradient, trial_loss
        losses.append(loss)
        if len(losses) == losses.maxlen and losses[0] - loss <= tolerance * abs(loss):
            break
    return weights


def _pseudo_gradient(weights: Floats, gradient: Floats, l1: Floats) -> Floats:
    """The subgradient of least norm."""
    at_zero = np.sign(gradient) * np.maximum(np.abs(gradient) - l1, 0)
    return np.where(weights == 0, at_zero, gradient + l1 * np.sign(weights))


def _inverse_hessian_times(vector: Floats, history: deque[tuple[Floats, Floats]]) -> Floats:
    """L-BFGS's two-loop recursion."""
    if not history:
        return vector / max(1.0, float(np.linalg.norm(vector)))
    shares = []
    for step, bend in reversed(history):
        shares.append(step @ vector / (step @ bend))
        vector = vector - shares[-1] * bend
    step, bend = history[-1]
    vector = vector * (step @ bend / (bend @ bend))
    for (step, bend), share in zip(history, reversed(shares), strict=True):
        vector = vector + (share - bend @ vector / (step @ bend)) * step
    return vector
