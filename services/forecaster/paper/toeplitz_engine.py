"""Maximizes the marginal likelihood of equation 6's kernel in O(n²) per iteration.

The start points are optimized in parallel.
"""

from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np

from hubbub.arrays import Floats, Ints
from hubbub.services.forecaster.paper.engine import START_COUNT, FitResult, jit_compile
from hubbub.services.forecaster.paper.kernel import (
    LOWER_BOUNDS,
    UPPER_BOUNDS,
    compute_covariance,
    sample_start_points,
)
from hubbub.services.forecaster.paper.toeplitz import compute_lag_gradient, solve_toeplitz

MAX_ITERATIONS = 200
MAX_STEP_SIZE = 2.0  # per log parameter
MIN_IMPROVEMENT = 1e-4  # in log likelihood; two consecutive smaller steps stop the search

_THREAD_POOL = ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS, "fit")  # type: ignore[attr-defined]


@jit_compile
def compute_log_likelihood(
    parameters: Floats, y: Floats, missing: Ints, min_value: float = -np.inf
) -> tuple[float, Floats]:
    """Return the log likelihood and its gradient, which is empty at or below `min_value`.

    `y` is 0 at the `missing` indices.
    """
    column, jacobian = compute_covariance(parameters, len(y))
    solution = solve_toeplitz(column, missing, y)
    constant = (len(y) - len(missing)) * np.log(2 * np.pi)
    value = -(np.sum(y * solution.alpha) + solution.log_det + constant) / 2
    if value <= min_value:
        return value, np.empty(0)
    return value, _multiply_matrix_vector(jacobian, compute_lag_gradient(solution))


@jit_compile
def maximize_likelihood(start: Floats, y: Floats, missing: Ints) -> tuple[float, Floats]:
    """Run BFGS within the kernel's bounds. Return the log likelihood and the parameters."""
    point = start.copy()
    value, gradient = compute_log_likelihood(point, y, missing, -np.inf)
    if not np.isfinite(value):
        return value, point
    inverse_hessian = np.eye(len(point)) / 10
    stall_count = 0
    for _ in range(MAX_ITERATIONS):
        free = ~(
            ((point <= LOWER_BOUNDS) & (gradient < 0)) | ((point >= UPPER_BOUNDS) & (gradient > 0))
        )
        direction = _multiply_matrix_vector(inverse_hessian, gradient * free) * free
        new_point, new_value, new_gradient = _run_line_search(
            point, value, gradient, direction, y, missing
        )
        if not new_value > value:
            break
        _update_inverse_hessian(
            inverse_hessian, new_point - point, (gradient - new_gradient) * free
        )
        stall_count = stall_count + 1 if new_value - value < MIN_IMPROVEMENT else 0
        point, value, gradient = new_point, new_value, new_gradient
        if stall_count == 2:
            break
    return value, point


@jit_compile
def _run_line_search(
    point: Floats, value: float, gradient: Floats, direction: Floats, y: Floats, missing: Ints
) -> tuple[Floats, float, Floats]:
    """Backtrack along `direction` until the Armijo condition holds."""
    step_size = min(1.0, MAX_STEP_SIZE / np.abs(direction).max())
    for _ in range(12):
        new_point = np.minimum(
            np.maximum(point + step_size * direction, LOWER_BOUNDS), UPPER_BOUNDS
        )
        min_value = value + 1e-4 * abs(np.sum(gradient * (new_point - point)))
        new_value, new_gradient = compute_log_likelihood(new_point, y, missing, min_value)
        if np.isfinite(new_value) and new_value > min_value:
            return new_point, new_value, new_gradient
        step_size *= 0.3
    return point, value, gradient


@jit_compile
def _update_inverse_hessian(inverse_hessian: Floats, step: Floats, gradient_change: Floats) -> None:
    curvature = np.sum(step * gradient_change)
    if curvature <= 1e-12:
        inverse_hessian *= 2  # the curvature condition failed: increase the step size
        return
    projected = _multiply_matrix_vector(inverse_hessian, gradient_change)
    scale = 1 + np.sum(gradient_change * projected) / curvature
    for i in range(len(step)):
        for j in range(len(step)):
            change = scale * step[i] * step[j] - projected[i] * step[j] - step[i] * projected[j]
            inverse_hessian[i, j] += change / curvature


@jit_compile
def _multiply_matrix_vector(matrix: Floats, vector: Floats) -> Floats:
    """Return `matrix @ vector` without BLAS, whose threads would contend with the fit threads."""
    result = np.zeros(len(matrix))
    for i in range(len(matrix)):
        total = 0.0
        for j in range(len(vector)):
            total += matrix[i, j] * vector[j]
        result[i] = total
    return result


class ToeplitzEngine:
    def fit_series(
        self, y: Floats, horizon: int, rng: np.random.Generator, start_count: int = START_COUNT
    ) -> FitResult:
        first, last = np.flatnonzero(~np.isnan(y))[[0, -1]]
        trailing_gap = len(y) - 1 - last  # leading and trailing gaps are trimmed
        series = split_missing(y[first : last + 1])
        optima = _THREAD_POOL.map(
            lambda start: maximize_likelihood(start, *series), sample_start_points(rng, start_count)
        )
        value, parameters = max(optima, key=lambda peak: np.nan_to_num(peak[0], nan=-np.inf))
        return FitResult(
            value, *predict_series(parameters, *series, trailing_gap + np.arange(horizon))
        )


def split_missing(y: Floats) -> tuple[Floats, Ints]:
    return np.nan_to_num(y).astype(float), np.flatnonzero(np.isnan(y))


def predict_series(
    parameters: Floats, y: Floats, missing: Ints, offsets: Ints
) -> tuple[Floats, Floats]:
    """Evaluate equations 4 and 5, plus the noise. Offset 0 is the first hour after `y`."""
    n = len(y)
    column, _ = compute_covariance(parameters, n + offsets.max() + 1)
    cross_covariances = column[n + offsets[:, None] - np.arange(n)]
    weights = np.array(
        [solve_toeplitz(column[:n], missing, cross).alpha for cross in cross_covariances]
    )
    return weights @ y, column[0] - (weights * cross_covariances).sum(axis=1)
