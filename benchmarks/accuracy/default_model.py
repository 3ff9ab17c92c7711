"""Fits the default method's two parts: the crowd scan's network, and the model of clusters."""

from dataclasses import replace
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
import polars as pl

from benchmarks.accuracy import crowd_training, training_examples
from benchmarks.accuracy.streams import Stream, load_real_stream
from benchmarks.accuracy.training_examples import SimulatedStream
from benchmarks.harness import RESEARCH_DATA
from hubbub.services.classifier.crowds.network import CrowdNetwork
from hubbub.services.classifier.features import evidence
from hubbub.services.classifier.model import CAPTION_WEIGHT, DecisionFunction, Model, Vectorizer
from hubbub.services.classifier.training.examples import Example, read_examples
from hubbub.services.classifier.training.fitting import fit_scaler
from hubbub.services.classifier.training.logistic import refit_weights
from hubbub.services.simulator.plan import SimulationPlan

DUTCH = RESEARCH_DATA / "dutch-tweets-2015/candidates.csv"
CHECK_INS_END = datetime(2012, 7, 1, tzinfo=UTC)  # later check-ins are held out
VANCOUVER_END = datetime(2015, 5, 5, tzinfo=UTC)  # the held-out fit ends here, before May
THRESHOLD = 0.5
L2_PENALTY = 3.0  # keeps any single feature from dominating
HINDSIGHT_WEIGHT = LABELLED_WEIGHT = 2.0
SIMULATED_NEGATIVE_WEIGHT = 4.0  # the training cities have more than the usual events
UNCAPTIONED_SIMULATED_WEIGHT = 0.12  # real examples with no captions are plentiful
CAPTIONED_COPY_WEIGHT = 10.0  # the simulated examples with captions are far more numerous
DISPERSED_COPY_WEIGHT = 0.5
DISPERSED_FEATURES = {
    "crowd_odds": evidence.NO_CROWD_LOG_ODDS - evidence.CROWD_LOG_ODDS_RANGE[0],
    "crowd_size": 0,
}
SCALED_FEATURES = (
    *("surge", "excess", "pace", "tightness", "at_venue", "venue_share"),
    *evidence.WORD_FEATURES,
)
# These keep their units. Each has a centre, and its prior weight with captions and without.
UNSCALED_FEATURES = {
    "novelty": (0, 24, 24),
    "crowd_odds": (-evidence.CROWD_LOG_ODDS_RANGE[0], 0, 1),
    "crowd_size": (0, 0, 0),
    CAPTION_WEIGHT: (0, 0, 0),
}
OFFSET_FEATURES = {"offset_up": 1, "offset_down": -1}
TRAINED_ON = (
    "Real posts, labelled in hindsight: Instagram in Vancouver, Foursquare in New York, Weibo in "
    "Hefei and Dutch tweets. Simulated cities supplement them."
)


def generate_cities(text: bool) -> list[Stream]:
    """Return the simulated training cities. Seeds from 100 up are reserved for evaluation."""

    def generate_city(seed, posts_per_day, side=25, **options):
        plan = SimulationPlan(
            seed=seed,
            posts_per_day=posts_per_day,
            days=8 if text else 12,
            events_per_day=14 if text else 8,
            text=text,
            grid=(side, side),
        )
        return SimulatedStream(plan, **options).generate_stream()

    if not text:
        sizes = ((4000, 10), (4000, 12), (2500, 8), (5000, 10), (10_000, 20))
        return [generate_city(seed, *size) for seed, size in enumerate(sizes, 21)]
    return [
        generate_city(11, 20_000),
        generate_city(12, 4_000, 10),
        generate_city(13, 10_000, dense_decoys=True),
        generate_city(14, 2_000, snap_to_venues=True, dense_decoys=True),
        generate_city(15, 8_000, dense_decoys=True, vocabulary_size=5000),
        generate_city(16, 3_000, dense_decoys=True, vocabulary_size=500),
    ]


def collect_other_rows() -> list[pl.DataFrame]:
    """Return the network's rows from every stream but Vancouver's."""
    noise_sizes = ((300, 1500), (500, 2500), (800, 800), (1500, 2500))
    noise = crowd_training.generate_noise_stream(1200, 2500, days=10)
    rounded = replace(noise, posts=noise.posts.with_columns(pl.col("lat", "lon").round(2)))
    return [
        *(
            crowd_training.collect_rows(stream, restart_days=2)
            for stream in (rounded, load_real_stream("hefei"))
        ),
        *(crowd_training.collect_rows(stream, weight=2) for stream in load_other_streams()),
        *(
            crowd_training.collect_rows(crowd_training.generate_noise_stream(*s))
            for s in noise_sizes
        ),
        *map(crowd_training.collect_rows, generate_cities(text=False)),
    ]


def load_other_streams() -> list[Stream]:
    check_ins = load_real_stream("check-ins").keep_before(CHECK_INS_END)
    return [check_ins, load_real_stream("hefei"), load_real_stream("dutch")]


class FittedMethod(NamedTuple):
    network: CrowdNetwork
    model: Model


def fit_default_method() -> tuple[FittedMethod, FittedMethod]:
    """Return a held-out fit for evaluation, and the fit on all data.

    The first leaves out Vancouver's May, and its cluster model also the real streams with text.
    The two share the other streams' examples, which the first fit's network selects.
    """
    vancouver, other_rows = load_real_stream("vancouver"), collect_other_rows()
    streams = vancouver.keep_before(VANCOUVER_END), vancouver
    rows = crowd_training.collect_augmented_rows(vancouver)
    earlier_rows = [part.filter(pl.col("tick") < VANCOUVER_END.timestamp()) for part in rows]
    networks = [
        crowd_training.fit_network([*parts, *other_rows], TRAINED_ON)
        for parts in (earlier_rows, rows)
    ]
    check_ins, hefei, dutch = (
        training_examples.collect_hindsight_examples(stream, networks[0])
        for stream in load_other_streams()
    )
    runs = [
        training_examples.collect_simulated_examples(city, networks[0])
        for city in (*generate_cities(text=True), *generate_cities(text=False))
    ]
    fits = []
    for stream, network, captioned in zip(streams, networks, ([], hefei + dutch), strict=True):
        examples = training_examples.collect_hindsight_examples(stream, network)
        model = fit_cluster_model([*examples, *check_ins, *captioned], runs)
        fits.append(FittedMethod(network, model))
    return fits[0], fits[1]


def fit_cluster_model(hindsight: list[Example], simulated_runs: list[list[Example]]) -> Model:
    """Fit both decision functions, with non-negative weights.

    The labelled Dutch candidates were sampled differently, so they get an offset, which is dropped.
    """
    simulated = [example for run in simulated_runs for example in run]
    simulated_weights = np.concatenate(
        list(map(training_examples.compute_sample_weights, simulated_runs))
    ) * [1 if example.is_event else SIMULATED_NEGATIVE_WEIGHT for example in simulated]
    labelled = [
        replace(example, features=example.features | OFFSET_FEATURES)
        for example in training_examples.collect_real_examples(read_examples(DUTCH))
    ]
    simulated_weights *= [
        1 if example.features[CAPTION_WEIGHT] else UNCAPTIONED_SIMULATED_WEIGHT
        for example in simulated
    ]
    # No large real stream has captions. So real crowds also train the captioned function, as if
    # their captions were average evidence.
    captioned = [
        replace(example, features=example.features | {CAPTION_WEIGHT: 1})
        for example in hindsight
        if not example.features[CAPTION_WEIGHT]
    ]
    # Once a crowd has dispersed, none of its other features may keep it an event.
    dispersed = [
        replace(example, features=example.features | DISPERSED_FEATURES, is_event=False)
        for example in hindsight
        if not example.features[CAPTION_WEIGHT]
    ]
    examples = simulated + hindsight + labelled + captioned + dispersed
    weights = [
        *simulated_weights,
        *[HINDSIGHT_WEIGHT] * len(hindsight),
        *[LABELLED_WEIGHT] * len(labelled),
        *[CAPTIONED_COPY_WEIGHT] * len(captioned),
        *[DISPERSED_COPY_WEIGHT] * len(dispersed),
    ]
    scaler = fit_scaler(simulated, SCALED_FEATURES, use_asinh=False)
    fitted = refit_weights(
        _build_prior_model(scaler, UNSCALED_FEATURES | dict.fromkeys(OFFSET_FEATURES, (0, 0, 0))),
        [example.features for example in examples],
        np.array([example.is_event for example in examples]),
        np.array(weights),
        L2_PENALTY,
    )
    functions = {
        name: DecisionFunction(
            bias=function.bias, weights=function.weights[: -len(OFFSET_FEATURES)]
        )
        for name, function in (("event", fitted.event), ("uncaptioned", fitted.uncaptioned))
    }
    return _build_prior_model(scaler, UNSCALED_FEATURES).model_copy(update=functions)


def _build_prior_model(
    scaler: Vectorizer, unscaled: dict[str, tuple[float, float, float]]
) -> Model:
    centres, *priors = zip(*unscaled.values(), strict=True)
    event, uncaptioned = (
        DecisionFunction(bias=0, weights=[*[0] * len(scaler.features), *prior]) for prior in priors
    )
    return Model(
        format="hubbub-classifier",
        version=2,
        name="default",
        trained_on=f"{TRAINED_ON} Also Dutch tweets labelled by Pool and de Kleer (2015).",
        threshold=THRESHOLD,
        inputs=Vectorizer(
            features=[*scaler.features, *unscaled],
            centres=[*scaler.centres, *centres],
            scales=[*scaler.scales, *[1] * len(unscaled)],
        ),
        event=event,
        uncaptioned=uncaptioned,
    )
