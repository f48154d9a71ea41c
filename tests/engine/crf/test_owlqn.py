import numpy as np
import pytest
from sklearn.linear_model import Lasso

from turnwise.engine.crf.owlqn import FIRST_STEPS, minimise


def least_squares(seed):
    random = np.random.default_rng(seed)
    inputs = random.normal(size=(60, 20)) + random.normal(size=(60, 1))
    outputs = inputs[:, :4] @ [3, -2, 1, 0.5] + random.normal(size=60)

    def objective(weights):
        residual = inputs @ weights - outputs
        return residual @ residual / 120, inputs.T @ residual / 60

    return inputs, outputs, objective


@pytest.mark.parametrize("seed", range(3))
def test_it_finds_the_lasso_solution_with_its_exact_zeros(seed):
    inputs, outputs, objective = least_squares(seed)
    expected = Lasso(alpha=0.2, fit_intercept=False, tol=1e-12, max_iter=100_000).fit(inputs, outputs).coef_
    found = minimise(objective, np.ones(20), np.full(20, 0.2), tolerance=1e-14, iterations=1000)
    assert found == pytest.approx(expected, abs=1e-5)
    assert 0 < (found == 0).sum() == (expected == 0).sum()


def test_past_the_deadline_it_takes_only_its_first_steps():
    problem = least_squares(0)[2], np.ones(20), np.zeros(20)
    hurried = minimise(*problem, deadline=0).tolist()
    assert hurried == minimise(*problem, iterations=FIRST_STEPS).tolist() != minimise(*problem).tolist()
