"""Trains the pair model, a linear SVM or a monotonic network, on posts with known events."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from hubbub.arrays import Bools, Floats, Ints
from hubbub.errors import InputError
from hubbub.services.clusterer import clustering, term_vectors
from hubbub.services.clusterer.items import Items, compute_group_quantiles, factorize_values
from hubbub.services.clusterer.neighbours import find_candidate_pairs
from hubbub.services.clusterer.pair_model import PairModel, Scorer
from hubbub.services.clusterer.similarities import FEATURES, PairFeatureExtractor
from hubbub.times import DAY

ENSEMBLE_SIZE, HIDDEN_UNITS = 4, 12
WEIGHT_DECAY = 5e-6
MAX_ITERATIONS = 300
WEIGHT_DECIMALS = 4

MAX_PAIRS = 90_000  # for one fit
MERGE_ROUNDS = 5


@dataclass(frozen=True)
class LabelledPairs:
    features: Floats
    same_event: Bools
    weight: Floats


def fit_svm(pairs: LabelledPairs) -> Scorer:
    """Fit the paper's linear SVM, and convert its margin to log odds by Platt scaling."""
    weight = pairs.weight / pairs.weight.mean()
    svm = LinearSVC(dual=False).fit(pairs.features, pairs.same_event, weight)
    margins = svm.decision_function(pairs.features)[:, None]
    platt = LogisticRegression().fit(margins, pairs.same_event, weight)
    slope, shift = platt.coef_[0, 0], platt.intercept_[0]
    linear, bias = slope * svm.coef_[0], slope * svm.intercept_[0] + shift
    return Scorer(
        linear=linear.round(WEIGHT_DECIMALS).tolist(), bias=round(bias, WEIGHT_DECIMALS), hidden=[]
    )


def fit_network(pairs: LabelledPairs) -> Scorer:
    """Fit a network with one hidden layer, with weight signs constrained by FEATURES.

    The output is therefore monotonic in each similarity, even outside the training distribution.
    The result is the mean of an ensemble with different seeds, which is itself such a network.
    """
    fits = np.array([_fit_weights(pairs, seed) for seed in range(ENSEMBLE_SIZE)])
    hidden, linear_row = (
        np.concatenate(fits[:, :-1]),
        fits[:, -1].mean(axis=0).round(WEIGHT_DECIMALS).tolist(),
    )
    hidden[:, -1] /= ENSEMBLE_SIZE
    return Scorer(
        linear=linear_row[:-2], bias=linear_row[-2], hidden=hidden.round(WEIGHT_DECIMALS).tolist()
    )


def _fit_weights(pairs: LabelledPairs, seed: int) -> Floats:
    # A row for each unit, and a last one for the linear term; columns as in `Scorer.hidden`.
    signs = np.tile([*FEATURES.values(), 0, 1], (HIDDEN_UNITS + 1, 1))
    start = np.random.default_rng(seed).normal(0, 0.5, signs.shape)
    start = np.where(signs, signs * abs(start), start)
    bounds = [(0 if sign > 0 else None, 0 if sign < 0 else None) for sign in signs.ravel()]
    centre = np.average(pairs.features, axis=0, weights=pairs.weight)
    inputs = np.column_stack([pairs.features - centre, np.ones(len(pairs.same_event))]).astype(
        np.float32
    )
    weight = (pairs.weight / pairs.weight.sum()).astype(np.float32)
    arguments = {"args": (inputs, pairs.same_event, weight), "options": {"maxiter": MAX_ITERATIONS}}
    fit = minimize(
        _compute_loss, start.ravel(), jac=True, method="L-BFGS-B", bounds=bounds, **arguments
    )
    rows = fit.x.reshape(signs.shape)
    rows[:, -2] -= rows[:, :-2] @ centre
    return rows


def _compute_loss(
    parameters: Floats, inputs: Floats, same_event: Bools, weight: Floats
) -> tuple[float, Floats]:
    rows = parameters.reshape(HIDDEN_UNITS + 1, -1).astype(np.float32)
    sums, outputs = rows[:, :-1] @ inputs.T, rows[:-1, -1]
    units = np.tanh(sums[:-1])
    odds = sums[-1] + outputs @ units
    loss = weight.astype(float) @ np.logaddexp(0, np.where(same_event, -odds, odds))
    error = weight * (expit(odds) - same_event)
    gradient = np.zeros(rows.shape)
    gradient[:, :-1] = np.vstack([outputs[:, None] * (1 - units**2) * error, error]) @ inputs
    gradient[:-1, -1] = units @ error
    return (
        loss + WEIGHT_DECAY * parameters @ parameters,
        gradient.ravel() + 2 * WEIGHT_DECAY * parameters,
    )


LEARNERS: dict[str, Callable[[LabelledPairs], Scorer]] = {"network": fit_network, "svm": fit_svm}


@dataclass(frozen=True)
class TrainingSet:
    """A set of posts that is clustered as a whole."""

    items: Items
    events: Ints
    weight: float

    @classmethod
    def from_posts(cls, posts: pl.DataFrame, weight: float = 1) -> "TrainingSet":
        """Create a training set from `posts`, which must have an `event` column."""
        posts = clustering.sort_posts(posts)
        return cls(
            Items.from_posts(posts),
            factorize_values(posts["event"].rank("dense").to_numpy()),
            weight,
        )


def train_pair_model(
    training_sets: Sequence[TrainingSet], image_scorer: Scorer, learner: str = "network"
) -> PairModel:
    """Fit the post scorer, then the group scorer on the groups that the post scorer produces."""
    fit, rng = LEARNERS[learner], np.random.default_rng(0)
    pairs_per_set = MAX_PAIRS // len(training_sets)
    post_pairs = [
        _sample_pairs(subset, np.arange(len(subset.events)), pairs_per_set, rng)[0]
        for subset in training_sets
    ]
    posts = fit(_concatenate_pairs(post_pairs))
    model = PairModel(features=list(FEATURES), posts=posts, groups=posts, pictures=image_scorer)
    max_pairs = pairs_per_set // MERGE_ROUNDS
    groups = [
        pairs
        for subset in training_sets
        for pairs in _sample_merge_pairs(subset, model, max_pairs, rng)
    ]
    groups += [
        _sample_pairs(subset, parts, max_pairs, rng)[0]
        for subset in training_sets
        for parts in _split_true_events(subset, rng)
    ]
    model = model.model_copy(update={"groups": fit(_concatenate_pairs(groups))})
    groups += [
        _sample_pairs(subset, parts, max_pairs, rng)[0]
        for subset in training_sets
        for parts in _mine_hard_partitions(subset, model)
    ]
    return model.model_copy(update={"groups": fit(_concatenate_pairs(groups))})


def _sample_merge_pairs(
    training_set: TrainingSet, model: PairModel, max_pairs: int, rng: np.random.Generator
) -> Iterator[LabelledPairs]:
    """Yield the group pairs that occur while merging communities into the true events."""
    labels = clustering.detect_communities(training_set.items, model)
    for _ in range(MERGE_ROUNDS):
        pairs, groups, a, b = _sample_pairs(training_set, labels, max_pairs, rng)
        yield pairs
        odds = model.score_pairs(model.posts, groups, a, b)
        accepted = odds >= np.median(odds) if len(odds) else np.zeros(0, bool)
        labels = clustering.merge_best_pairs(labels, a[accepted], b[accepted], odds[accepted])


def _split_true_events(training_set: TrainingSet, rng: np.random.Generator) -> Iterator[Ints]:
    """Yield partitions of the true events into large fragments: rare but costly merge cases."""
    items, events = training_set.items, training_set.events
    early = (
        items.time < compute_group_quantiles(items.time, events, rng.uniform(0.3, 0.7))[0][events]
    )
    parts: list[np.ndarray] = [items.users.indices, items.time // DAY, items.clock_set + 2 * early]
    for part in parts:
        yield factorize_values(np.add(events * len(events), factorize_values(part)))


def _mine_hard_partitions(training_set: TrainingSet, model: PairModel) -> Iterator[Ints]:
    """Yield the partitions at which `model` stops merging, as a source of hard examples."""
    labels = clustering.detect_communities(training_set.items, model)
    for threshold_offset in (2.5, 1, 0):
        labels = clustering.merge_groups(training_set.items, labels, model, threshold_offset)
        yield factorize_values(labels * len(labels) + training_set.events)


def _sample_pairs(
    training_set: TrainingSet, labels: Ints, max_pairs: int, rng: np.random.Generator
) -> tuple[LabelledPairs, Items, Ints, Ints]:
    """Return a sample of candidate pairs, the groups, and all same-event pairs (a, b)."""
    groups = training_set.items.group_by_labels(labels)
    events = (
        term_vectors.build_membership_matrix(labels)
        @ term_vectors.build_membership_matrix(training_set.events).T
    ).argmax(axis=1)
    a, b = find_candidate_pairs(groups)
    same_event = events[a] == events[b]
    # Down-weight large events, which have most of the pairs but are one example each.
    weight = np.bincount(events)[events] ** -0.5
    weight = np.minimum(weight[a], weight[b]) * groups.size[b] ** 0.5  # errors affect more posts
    sample = np.sort(rng.permutation(len(a))[:max_pairs])
    features = PairFeatureExtractor(groups).compute_features(a[sample], b[sample])
    weight = training_set.weight * weight[sample] / max(weight[sample].sum(), 1)
    return LabelledPairs(features, same_event[sample], weight), groups, a[same_event], b[same_event]


def _concatenate_pairs(parts: Sequence[LabelledPairs]) -> LabelledPairs:
    columns = zip(*((part.features, part.same_event, part.weight) for part in parts), strict=True)
    pairs = LabelledPairs(*map(np.concatenate, columns))
    if pairs.same_event.all() or not pairs.same_event.any():
        raise InputError(
            f"insufficient training data: {pairs.same_event.sum()} of {len(pairs.same_event)} "
            "candidate pairs share an event; expected several events with several posts each"
        )
    return pairs
