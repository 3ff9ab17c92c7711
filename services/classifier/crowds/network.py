"""A small neural network that turns a disc's features into the log odds of a crowd."""

from collections.abc import Mapping
from functools import cache, cached_property

import numpy as np

from hubbub.arrays import Floats
from hubbub.services.classifier.model import ASSETS_DIRECTORY, StrictModel

BUNDLED_NETWORK_PATH = ASSETS_DIRECTORY / "crowd_network.json"


class CrowdNetwork(StrictModel):
    """One hidden layer of rectified linear units over asinh(feature / knee).

    It is fitted with large crowds weighted most, so its odds are those of a crowd forming times
    that crowd's expected weight.
    """

    trained_on: str
    features: list[str]
    # Each feature is clipped to its training range, so that the network never extrapolates.
    minimums: list[float]
    maximums: list[float]
    knees: list[float]
    hidden_weights: list[list[float]]  # by [feature, unit]
    hidden_biases: list[float]
    output_weights: list[float]
    output_bias: float

    def predict_log_odds(self, features: Mapping[str, Floats]) -> Floats:
        minimums, maximums, knees, weights, biases, output_weights = self._arrays
        x = np.column_stack([features[name] for name in self.features])
        hidden = np.maximum(np.arcsinh(x.clip(minimums, maximums) / knees) @ weights + biases, 0)
        # Rounded, so that the order of floating-point sums cannot change a decision.
        return (hidden @ output_weights + self.output_bias).round(4)

    @cached_property
    def _arrays(self) -> list[Floats]:
        inputs = self.minimums, self.maximums, self.knees
        layers = self.hidden_weights, self.hidden_biases, self.output_weights
        return [np.array(values) for values in (*inputs, *layers)]


@cache
def load_bundled_network() -> CrowdNetwork:
    return CrowdNetwork.model_validate_json(BUNDLED_NETWORK_PATH.read_bytes())
