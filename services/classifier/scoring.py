"""Scores a candidate at one tick. `EventTracker` decides which scores become events."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from hubbub.cells import METRES_PER_DEGREE, create_cell_index
from hubbub.config.area import Area, Box
from hubbub.errors import InputError
from hubbub.events.posts import (
    Point,
    Post,
    count_users,
    get_first_posts,
    get_median_point,
    sample_evenly,
)
from hubbub.posts import PostKey, get_post_keys
from hubbub.services.classifier.candidate_context import (
    CandidateContext,
    passes_prefilter,
)
from hubbub.services.classifier.features import evidence, manner, paper_features
from hubbub.services.classifier.features.background import Background, SampleCache
from hubbub.services.classifier.features.evidence import Evidence
from hubbub.services.classifier.features.keyword_prior import KeywordPrior
from hubbub.services.classifier.features.paper_features import Corpus
from hubbub.services.classifier.model import CAPTION_WEIGHT, Model
from hubbub.services.classifier.post_clusters import PostCluster, find_clusters
from hubbub.services.classifier.post_reader import PostReader
from hubbub.v1.candidates_pb2 import Candidate
from hubbub.v1.events_pb2 import Event

PRIOR_KEYWORD_COUNT = 3
MIN_CAPTIONED_USERS = 2  # in a forecast candidate; with fewer, only the crowd scan can report
MIN_ROUTINE_TEST_PROBABILITY = 0.1  # the test reads several days of posts


@dataclass(frozen=True)
class ScoredCluster:
    """A post cluster of a candidate, with its features and probability of being an event."""

    posts: list[Post]
    words: dict[str, float]  # keyword weights, highest first
    expected_users: float  # from the first of `posts` to the last
    features: dict[str, float]
    model: Model
    probability: float
    category: str  # empty unless the model predicts categories
    # The top keywords, each with the cluster's number of core users.
    keyword_users: dict[str, int] = field(default_factory=dict)
    # The earlier days, of at most 42, with a crowd at this location. Only crowd candidates have it.
    prior_crowd_days: int = 0
    # It rose sharply within an older crowd, whose event it does not continue.
    is_second_wave: bool = False

    @cached_property
    def median_point(self) -> Point:
        return get_median_point(sample_evenly(self.posts, 100))

    @cached_property
    def post_keys(self) -> frozenset[PostKey]:
        return frozenset(post.key for post in self.posts)

    @cached_property
    def _post_ids(self) -> frozenset[str]:
        return frozenset(post.id for post in self.posts)

    def count_shared_posts(self, event: Event) -> int:
        if self._post_ids.isdisjoint(event.post_ids):  # much faster than building its keys
            return 0
        return len(self.post_keys.intersection(get_post_keys(event)))


class Scorer(Protocol):
    model: Model
    needs_corpus: bool

    def score_candidate(
        self, candidate: Candidate, posts: list[Post], reader: PostReader
    ) -> list[ScoredCluster]:
        """Return the scored clusters of `candidate`. `posts` must be sorted and non-empty."""

    def clear_cache(self) -> None:
        """Evict all cached posts. Called after a deletion."""


def create_scorer(area: Area, model: Model, corpus: Corpus, keyword_prior: KeywordPrior) -> Scorer:
    if area.detection_method.follows_paper:
        return PaperScorer(area, model, corpus)
    return DefaultScorer(area, model, corpus, keyword_prior)


def check_model_features(model: Model, area: Area) -> None:
    available = {
        *paper_features.FEATURE_NAMES,
        *manner.NAMES,
        *(() if area.detection_method.follows_paper else evidence.NAMES),
    }
    if unknown := [name for name in model.inputs.features if name not in available]:
        raise InputError(
            f"model {model.name!r} requires feature {unknown[0]!r}, "
            f"which the {area.method} method does not compute"
        )


def _uses_features(model: Model, names: Iterable[str]) -> bool:
    return not set(names).isdisjoint(model.inputs.features)


def _score_features(
    posts: list[Post],
    words: dict[str, float],
    expected_users: float,
    features: dict[str, float],
    model: Model,
) -> ScoredCluster:
    if _uses_features(model, manner.NAMES):
        features = features | manner.compute_manner_features(posts)
    vector = model.inputs.build_vector(features, model.inputs.count_terms(posts))
    prediction = round(model.predict_probability(vector), 6), model.predict_category(vector)
    return ScoredCluster(posts, words, expected_users, features, model, *prediction)


class PaperScorer:
    """Scores a candidate as a single cluster, on the paper's 22 features."""

    def __init__(self, area: Area, model: Model, corpus: Corpus) -> None:
        self.cells, self.model, self.corpus = create_cell_index(area), model, corpus
        self.needs_corpus = True

    def score_candidate(
        self, candidate: Candidate, posts: list[Post], reader: PostReader
    ) -> list[ScoredCluster]:
        features = self.compute_features(candidate, posts, reader)
        words = _count_common_words(posts)
        return [_score_features(posts, words, candidate.expected_users, features, self.model)]

    def clear_cache(self) -> None:
        """Do nothing: this scorer has no cache."""

    def compute_features(
        self, candidate: Candidate, posts: Sequence[Post], reader: PostReader
    ) -> dict[str, float]:
        peak, background = candidate.peak, reader.read_previous_days(candidate)
        z_score = (peak.users - peak.expected_users) / max(peak.expected_std, 1e-3)
        box = self._get_bounding_box(candidate)
        return paper_features.compute_paper_features(
            posts, background, box, self.corpus, peak.expected_std, z_score
        )

    def _get_bounding_box(self, candidate: Candidate) -> Box:
        bounds = self.cells.get_bounds(np.array(candidate.cells))
        (south, west), (north, east) = bounds[:, :2].min(0).tolist(), bounds[:, 2:].max(0).tolist()
        return south, west, north, east


def _count_common_words(posts: Sequence[Post]) -> dict[str, float]:
    first_posts = sample_evenly(get_first_posts(posts), paper_features.MAX_SAMPLED_USERS)
    counts = Counter(word for post in first_posts for word in post.distinct_words)
    return {word: float(users) for word, users in counts.most_common(20) if users > 1}


class DefaultScorer:
    """Splits a forecast candidate into clusters and scores each. A crowd candidate is one."""

    def __init__(
        self, area: Area, model: Model, corpus: Corpus, keyword_prior: KeywordPrior
    ) -> None:
        self.model, self.keyword_prior = model, keyword_prior
        self.paper_scorer = PaperScorer(area, model, corpus)
        self.needs_corpus = _uses_features(model, paper_features.FEATURE_NAMES)
        self.sample_cache = SampleCache()

    def score_candidate(
        self, candidate: Candidate, posts: list[Post], reader: PostReader
    ) -> list[ScoredCluster]:
        background = Background(candidate, reader, self.sample_cache)
        is_crowd = candidate.HasField("crowd")
        if not is_crowd and not (
            count_users(post for post in posts if post.text) >= MIN_CAPTIONED_USERS
            and passes_prefilter(candidate, posts, background)
        ):
            return []
        square_metres = self._get_square_metres(candidate)
        context = CandidateContext(
            candidate, posts, background, square_metres, reader.time_resolution
        )
        clusters = [] if is_crowd else find_clusters(context)
        if not clusters:
            words = context.shared_words if is_crowd else []
            clusters = [PostCluster(context.posts or posts[:1], words, context.unsampled_posts)]
        originals = {post.key: post for post in posts}  # with the captions that context blanks
        # A cluster with no keywords must not borrow the topic of another within its radius.
        on_topic = {post for cluster in clusters if cluster.words for post in cluster.core}
        return [
            self._score_cluster(
                Evidence(cluster, context, () if cluster.words else on_topic), originals
            )
            for cluster in clusters
        ]

    def clear_cache(self) -> None:
        self.sample_cache = SampleCache()

    def _score_cluster(
        self, cluster_evidence: Evidence, originals: dict[PostKey, Post]
    ) -> ScoredCluster:
        cluster, candidate = cluster_evidence.cluster, cluster_evidence.context.candidate
        posts = [originals[post.key] for post in cluster.all_posts]
        words = {word.word: word.surprisal for word in cluster.words}
        features = self._compute_features(cluster_evidence)
        scored = _score_features(
            posts, words, cluster_evidence.expected_users, features, self.model
        )
        is_crowd = candidate.HasField("crowd")
        if scored.probability >= MIN_ROUTINE_TEST_PROBABILITY and (
            routine_users := cluster_evidence.count_routine_users()
        ):
            features = features | {"novelty": -1.0}
            scored = _score_features(posts, words, routine_users, features, self.model)
        keyword_users = {
            word.word: len(word.posts if is_crowd else cluster.first_posts)
            for word in cluster.words[:PRIOR_KEYWORD_COUNT]
        }
        return replace(
            scored,
            keyword_users=keyword_users,
            prior_crowd_days=candidate.crowd.prior_crowd_days,
            is_second_wave=candidate.crowd.is_second_wave,
        )

    def _compute_features(self, cluster_evidence: Evidence) -> dict[str, float]:
        features = {
            CAPTION_WEIGHT: cluster_evidence.caption_weight,
            **cluster_evidence.compute_crowd_features(),
            **cluster_evidence.compute_location_features(),
        }
        if cluster_evidence.caption_weight:
            features |= cluster_evidence.compute_word_features(self.keyword_prior)
        if "spot_surprise" in self.model.inputs.features:
            features["spot_surprise"] = cluster_evidence.compute_concentration()
        if self.needs_corpus:
            context, posts = cluster_evidence.context, cluster_evidence.cluster.all_posts
            reader = context.background.reader
            features |= self.paper_scorer.compute_features(context.candidate, posts, reader)
        return features

    def _get_square_metres(self, candidate: Candidate) -> float:
        south, west, north, east = self.paper_scorer.cells.get_bounds(np.array(candidate.cells)).T
        square_degrees = (north - south) * (east - west) * np.cos(np.radians(south))
        return max(float(square_degrees.sum()) * METRES_PER_DEGREE**2, 1.0)
