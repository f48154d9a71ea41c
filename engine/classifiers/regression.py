"""Ridge regression to many yes/no targets at once, and the calibration that turns its scores into probabilities.

    α = (K + Λ)⁻¹ Y        K = X Xᵀ        weights = Xᵀ α

What a fit without a group g of samples would predict for them has a closed form, Y_g − ((K + Λ)⁻¹_gg)⁻¹ α_g. So one
solve gives out-of-fold scores for every dialog, and the calibration can learn from all of them.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save_file
from scipy import sparse
from scipy.linalg import lapack
from scipy.optimize import minimize
from scipy.special import log_softmax

# Gives a unit vector for each text, [texts, width].
Embed = Callable[[Sequence[str]], np.ndarray]
# A probability for each name.
Odds = Mapping[str, float]

DENSE_SHARE = 0.02


def no_vectors(texts: Sequence[str]) -> np.ndarray:
    """The `Embed` of a classifier that has no encoder."""
    return np.zeros((len(texts), 0), np.float32)


@dataclass(frozen=True)
class Points:
    """The rows of X, each with a sparse part and a dense one."""

    terms: sparse.csr_array  # [points, terms]
    vectors: np.ndarray  # [points, width]

    def __getitem__(self, rows: np.ndarray | slice) -> "Points":
        return Points(self.terms[rows], self.vectors[rows])

    def __matmul__(self, weights: np.ndarray) -> np.ndarray:
        terms = self.terms.shape[1]
        return np.asarray(self.terms @ weights[:terms] + self.vectors @ weights[terms:])

    def overlaps(self, other: "Points") -> np.ndarray:
        """The inner products with the other points, [points, other points]."""
        return np.asarray(term_overlaps(self.terms, other.terms) + self.vectors @ other.vectors.T)

    def weights(self, alpha: np.ndarray) -> np.ndarray:
        """Xᵀ α, which is [terms + width, targets]."""
        return np.vstack([self.terms.T @ alpha, self.vectors.T @ alpha]).astype(np.float32)

    def arrays(self) -> dict[str, np.ndarray]:
        pieces = {piece: getattr(self.terms, piece) for piece in ("data", "indices", "indptr")}
        return {**pieces, "shape": np.array(self.terms.shape), "vectors": self.vectors}

    @classmethod
    def of(cls, arrays: Mapping[str, np.ndarray]) -> "Points":
        pieces = arrays["data"], arrays["indices"], arrays["indptr"]
        return cls(sparse.csr_array(pieces, tuple(arrays["shape"])), arrays["vectors"])


def unit(vectors: np.ndarray) -> np.ndarray:
    """The vectors along the last axis, scaled to length 1. One of length 0 stays as it is."""
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-6), np.float32)


def nearest(likeness: np.ndarray, count: int) -> sparse.csr_array:
    """[points, others]: shares that sum to 1 over each point's `count` most alike others, of which there must be more.

    A point is not its own neighbour, so one that was in a fit is treated as a new one would be.
    """
    likeness = np.where(likeness > 0.999, 0, likeness)
    chosen = np.argpartition(-likeness, count, axis=1)[:, :count]
    shares = np.maximum(np.take_along_axis(likeness, chosen, axis=1), 0)
    shares /= np.maximum(shares.sum(axis=1, keepdims=True), 1e-6)
    return sparse.csr_array((shares.ravel(), chosen.ravel(), np.arange(0, shares.size + 1, count)), likeness.shape)


def term_overlaps(first: sparse.csr_array, second: sparse.csr_array) -> np.ndarray:
    """first secondᵀ. Nearly every pair of rows shares a common term, and those are far quicker as a dense product."""
    common = np.bincount(second.indices, minlength=second.shape[1]) > DENSE_SHARE * second.shape[0]
    first, second = first.astype(np.float32), second.astype(np.float32)
    overlaps = (first[:, ~common] @ second[:, ~common].T).toarray()
    overlaps += first[:, common].toarray() @ second[:, common].toarray().T
    return np.asarray(overlaps)


class Solution:
    """A solved ridge regression."""

    def __init__(self, kernel: np.ndarray, wanted: np.ndarray, ridge: float | np.ndarray) -> None:
        """The kernel is in single precision, and is overwritten. A sample with a larger `ridge` is believed less."""
        kernel[np.diag_indices_from(kernel)] += ridge
        # The kernel is symmetric, so its transpose is the same matrix in the layout that LAPACK works on in place.
        factor, _ = lapack.spotrf(kernel.T, overwrite_a=True)
        self._inverse, _ = lapack.spotri(factor, overwrite_c=True)
        self._inverse += np.triu(self._inverse, 1).T
        self.aim_at(wanted)

    def aim_at(self, wanted: np.ndarray) -> None:
        """Solve for other targets, which costs little."""
        self._wanted = wanted
        self.alpha: np.ndarray = self._inverse @ wanted

    def held_out(self, groups: np.ndarray) -> np.ndarray:
        """Each sample's scores from a fit that left out its group."""
        scores = self._wanted.copy()
        for group in np.unique(groups):
            rows = np.flatnonzero(groups == group)
            scores[rows] -= np.linalg.solve(self._inverse[np.ix_(rows, rows)], self.alpha[rows])
        return scores


def fit_softmax(points: Points, truth: np.ndarray, classes: int, l2: float, iterations: int) -> np.ndarray:
    """Multinomial logistic regression: the weights, [terms + width, classes], for each point's true class."""
    rows = np.arange(len(truth))
    # The optimiser sees rescaled weights, as features differ by orders of magnitude in how often they fire.
    squares = np.append(points.terms.power(2).sum(axis=0), (points.vectors**2).sum(axis=0))
    scale = 1 / np.sqrt(l2 + 0.02 * squares[:, None], dtype=np.float32)

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        weights = scale * point.reshape(-1, classes).astype(np.float32)
        logs = log_softmax(points @ weights, axis=1)
        errors = np.exp(logs)
        errors[rows, truth] -= 1
        loss = l2 * np.square(weights).sum(dtype=float) / 2 - logs[rows, truth].sum(dtype=float)
        return loss, (scale * (points.weights(errors) + l2 * weights)).ravel().astype(float)

    options = {"maxiter": iterations, "maxcor": 5}
    best = minimize(objective, np.zeros(scale.size * classes), jac=True, method="L-BFGS-B", options=options).x
    return np.asarray(scale * best.reshape(-1, classes), np.float32)


def calibrate(features: np.ndarray, truth: np.ndarray, prior: Sequence[float], l2: Sequence[float]) -> np.ndarray:
    """The weights w under which softmax(features w) best predicts each row's true option, penalised from the prior.

    `features` is [rows, options, features], and `truth` holds each row's option.
    """
    centre, stiffness, rows = np.array(prior), np.array(l2), np.arange(len(truth))
    observed = features[rows, truth].sum(axis=0, dtype=float)

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logs, shift = log_softmax(features @ weights, axis=1), weights - centre
        slope = np.tensordot(np.exp(logs), features, 2) - observed + stiffness * shift
        return stiffness @ shift**2 / 2 - logs[rows, truth].sum(), slope

    return np.asarray(minimize(objective, centre, jac=True, method="L-BFGS-B").x) if len(truth) else centre


def calibrate_yes_no(
    features: np.ndarray, truth: np.ndarray, prior: Sequence[float], l2: Sequence[float]
) -> np.ndarray:
    """The same for the logistic function. `features` has one more axis than `truth`, which holds booleans."""
    yes = features.reshape(-1, len(prior))
    return calibrate(np.stack([np.zeros_like(yes), yes], axis=1), truth.ravel().astype(int), prior, l2)


def write_model(file: Path, names: Any, parts: Mapping[str, Mapping[str, np.ndarray]]) -> None:
    """Write each part's arrays into one safetensors file, with the model's names as JSON in its header."""
    file.parent.mkdir(parents=True, exist_ok=True)
    arrays = {f"{part}.{key}": np.ascontiguousarray(array) for part in parts for key, array in parts[part].items()}
    save_file(arrays, file, {"names": json.dumps(names)})


def read_model(file: Path) -> tuple[Any, dict[str, dict[str, np.ndarray]]]:
    parts: dict[str, dict[str, np.ndarray]] = {}
    with safe_open(file, "numpy") as opened:
        for name in opened.keys():  # noqa: SIM118
            part, key = name.split(".")
            parts.setdefault(part, {})[key] = opened.get_tensor(name)
        return json.loads(opened.metadata()["names"]), parts
