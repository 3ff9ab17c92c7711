"""Exact O(n²) solves with a symmetric Toeplitz matrix K with some rows and columns removed.

K is given by its first column. With Q the inverse of the full K and M the missing hours, the
inverse of the submatrix, padded with zeros, is Q - VᵀV where V = chol(Q[M, M])⁻¹ Q[M, :].
"""

from typing import NamedTuple

import numpy as np

from hubbub.arrays import Floats, Ints
from hubbub.services.forecaster.paper.engine import jit_compile


class Solution(NamedTuple):
    alpha: Floats  # K⁻¹ y, zero in the missing hours
    log_det: float  # not finite if K is not positive definite
    predictor: Floats  # Q's first column, scaled so that Gohberg-Semencul needs no divisor
    correction: Floats  # V


@jit_compile
def solve_toeplitz(column: Floats, missing: Ints, y: Floats) -> Solution:
    """Solve K α = `y`. `missing` is ascending, and `y` may hold any finite value at its indices."""
    alpha, log_det, predictor = _run_levinson(column, y)
    rows = _compute_inverse_rows(predictor, missing)
    for i, hour in enumerate(missing):
        row = rows[i]
        log_det += np.log(row[hour])
        scale = 1 / np.sqrt(row[hour])
        for j in range(len(row)):
            row[j] *= scale
        _add_scaled(alpha, -alpha[hour] / row[hour], row)
        for j in range(i + 1, len(missing)):
            _add_scaled(rows[j], -row[missing[j]], row)
    return Solution(alpha, log_det, predictor, rows)


@jit_compile
def compute_lag_gradient(solution: Solution) -> Floats:
    """Return the log likelihood's gradient by lag: the diagonal sums of ½ (ααᵀ - K⁻¹)."""
    alpha, _, predictor, correction = solution
    n = len(alpha)
    ramp = 2 * np.arange(n) * predictor
    gradient = np.empty(n)
    for lag in range(n):
        alpha_tail, predictor_tail = alpha[lag:], predictor[lag:]
        total = 0.0
        for j in range(n - lag):
            total += (
                alpha[j] * alpha_tail[j] + (ramp[j] - (n - lag) * predictor[j]) * predictor_tail[j]
            )
        gradient[lag] = total
    if len(correction):
        gradient += _sum_autocorrelations(correction)
    gradient[0] /= 2
    return gradient


@jit_compile
def _sum_autocorrelations(rows: Floats) -> Floats:
    """Return the diagonal sums of `rows`ᵀ `rows`.

    With the rows interleaved, a lag is one long dot product. Four lags share each load.
    """
    row_count, n = rows.shape
    interleaved = np.zeros((n + 3, row_count))
    for i in range(row_count):
        for j in range(n):
            interleaved[j, i] = rows[i, j]
    values, sums = interleaved.ravel(), np.empty(n + 3)
    for lag in range(0, n, 4):
        tail_0, tail_1 = values[lag * row_count :], values[(lag + 1) * row_count :]
        tail_2, tail_3 = values[(lag + 2) * row_count :], values[(lag + 3) * row_count :]
        sum_0 = sum_1 = sum_2 = sum_3 = 0.0
        for j in range((n - lag) * row_count):
            sum_0 += values[j] * tail_0[j]
            sum_1 += values[j] * tail_1[j]
            sum_2 += values[j] * tail_2[j]
            sum_3 += values[j] * tail_3[j]
        sums[lag], sums[lag + 1], sums[lag + 2], sums[lag + 3] = sum_0, sum_1, sum_2, sum_3
    return sums[:n]


@jit_compile
def _run_levinson(column: Floats, y: Floats) -> tuple[Floats, float, Floats]:
    """Run Levinson's recursion. `backward` grows leftwards in `buffer`, so all loops ascend."""
    n = len(y)
    forward, buffer, alpha = np.zeros(n), np.zeros(n), np.zeros(n)
    forward[0] = buffer[n - 1] = 1
    next_lags = np.append(column[1:], 0.0)
    error, reflection, log_det = column[0], 0.0, 0.0
    for order in range(n):
        backward = buffer[n - 1 - order :]
        overlap = innovation = 0.0
        for j in range(order + 1):
            forward_value, backward_value = forward[j], backward[j]
            forward[j] = forward_value + reflection * backward_value
            backward[j] = backward_value = backward_value + reflection * forward_value
            overlap += backward_value * next_lags[j]
            innovation += backward_value * y[j]
        error *= 1 - reflection**2
        log_det += np.log(error)
        _add_scaled(alpha, innovation / error, backward)
        reflection = -overlap / error
    return alpha, log_det, forward / np.sqrt(error)


@jit_compile
def _compute_inverse_rows(predictor: Floats, row_indices: Ints) -> Floats:
    """Return rows of Q by Trench's recurrence: the previous row, shifted, plus a rank-2 term."""
    n = len(predictor)
    rows = np.empty((len(row_indices), n))
    reflected = np.append(0.0, predictor[:0:-1])
    buffer = np.zeros(2 * n)
    hour = 0
    for i, row_index in enumerate(row_indices):
        while hour <= row_index:
            row = buffer[n - hour : 2 * n - hour]
            plus, minus = predictor[hour], reflected[hour]
            for j in range(n):
                row[j] += plus * predictor[j] - minus * reflected[j]
            hour += 1
        rows[i] = buffer[n - row_index : 2 * n - row_index]
    return rows


@jit_compile
def _add_scaled(target: Floats, factor: float, source: Floats) -> None:
    for j in range(len(source)):
        target[j] += factor * source[j]
