"""Draws predicted probability against the observed share of events, as SVG."""

from typing import NamedTuple

import numpy as np
from scipy.stats import binomtest

BIN_EDGES = (0.25, 0.5, 0.75, 0.9)
MIN_BIN_EXAMPLES = 5
COLOURS = ("#1f6fb2", "#c2571a", "#2e7d32")
SIZE, MARGIN = 320, 55  # pixels


class ReliabilityBin(NamedTuple):
    example_count: int
    predicted: float
    observed: float
    low: float  # the 95% Wilson interval of `observed`
    high: float


def bin_predictions(probabilities: np.ndarray, is_event: np.ndarray) -> list[ReliabilityBin]:
    indices, bins = np.digitize(probabilities, BIN_EDGES), []
    for index in np.flatnonzero(np.bincount(indices) >= MIN_BIN_EXAMPLES):
        rows = indices == index
        test = binomtest(int(is_event[rows].sum()), int(rows.sum()))
        values = probabilities[rows].mean(), test.statistic, *test.proportion_ci(method="wilson")
        bins.append(ReliabilityBin(test.n, *np.round(values, 3).tolist()))
    return bins


def draw_reliability_plot(curves: dict[str, list[ReliabilityBin]]) -> str:
    def to_x(value: float) -> int:
        return round(MARGIN + SIZE * value)

    def to_y(value: float) -> int:
        return round(15 + SIZE * (1 - value))

    def draw_line(points: list[tuple[float, float]], colour: str) -> str:
        path = " ".join(f"{to_x(x)},{to_y(y)}" for x, y in points)
        return f'<polyline points="{path}" fill="none" stroke="{colour}"/>'

    def draw_text(
        x: float, y: float, text: object, attributes: str = 'text-anchor="middle"'
    ) -> str:
        return f'<text x="{to_x(x)}" y="{to_y(y)}" {attributes}>{text}</text>'

    rotation = f'text-anchor="middle" transform="rotate(-90 {to_x(-0.12)} {to_y(0.5)})"'
    parts = [
        '<rect width="100%" height="100%" fill="white"/>',
        draw_line([(0, 1), (0, 0), (1, 0)], "black"),
        draw_line([(0, 0), (1, 1)], "#aaa"),
        draw_text(0.5, -0.11, "Predicted probability"),
        draw_text(-0.12, 0.5, "Share that became events", rotation),
    ]
    for value in (0, 0.25, 0.5, 0.75, 1):
        parts += [draw_text(value, -0.05, value), draw_text(-0.055, value - 0.01, value)]
    for row, (colour, (title, bins)) in enumerate(zip(COLOURS, curves.items(), strict=True)):
        label = f"{title} ({sum(b.example_count for b in bins)} scorings)"
        parts.append(draw_text(0.03, 0.97 - 0.05 * row, label, f'fill="{colour}"'))
        parts.append(draw_line([(b.predicted, b.observed) for b in bins], colour))
        for b in bins:
            parts.append(draw_line([(b.predicted, b.low), (b.predicted, b.high)], colour))
            parts.append(
                f'<circle cx="{to_x(b.predicted)}" cy="{to_y(b.observed)}" r="3" fill="{colour}"/>'
            )
    side = SIZE + MARGIN + 15
    header = f'<svg xmlns="http://www.w3.org/2000/svg" width="{side}" height="{side}"'
    return "\n".join([f'{header} font-family="sans-serif" font-size="12">', *parts, "</svg>\n"])
