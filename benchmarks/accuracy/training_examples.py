"""Builds the default model's training examples from real streams and simulated cities."""

import random
from collections import Counter
from dataclasses import dataclass, replace
from itertools import accumulate
from string import ascii_lowercase

import numpy as np
import polars as pl

from benchmarks.accuracy.streams import Stream, run_classifier
from hubbub.events.posts import count_users, get_first_posts
from hubbub.services.classifier.candidate_context import CandidateContext
from hubbub.services.classifier.crowds.network import CrowdNetwork
from hubbub.services.classifier.features.background import Background, SampleCache
from hubbub.services.classifier.features.evidence import Evidence
from hubbub.services.classifier.features.keyword_prior import KeywordPrior
from hubbub.services.classifier.post_clusters import PostCluster, find_clusters
from hubbub.services.classifier.post_reader import PostReader
from hubbub.services.classifier.scoring import DefaultScorer
from hubbub.services.classifier.stage import ClassifierStage
from hubbub.services.classifier.training import hindsight
from hubbub.services.classifier.training.examples import Example
from hubbub.services.simulator.city import CitySimulator
from hubbub.services.simulator.plan import CITY_CENTRE, SimulationPlan
from hubbub.v1.candidates_pb2 import Candidate
from hubbub.v1.classifier_pb2 import Tallies

MIN_USERS = 3
MIN_TOPICLESS_POSTS = 45
VENUE_DEGREES = 0.002  # grid spacing of the simulated venues
EARLY_SCORING_COUNT = 3  # an event's first scorings, which determine its detection delay


@dataclass(frozen=True)
class SimulatedStream:
    """A simulated city, post-processed to resemble one type of platform."""

    plan: SimulationPlan
    snap_to_venues: bool = False  # round coordinates to a grid of venues
    dense_decoys: bool = False  # concentrate the scattered decoys, as at a station
    vocabulary_size: int = 0  # if non-zero, captions use a synthetic language of this size

    def generate_stream(self) -> Stream:
        city = CitySimulator(self.plan)
        posts, truth = city.generate_posts(), city.get_ground_truth()
        kinds = {decoy.id: decoy.kind for decoy in truth.decoys}
        kind, coordinates = (
            pl.col("planted").replace_strict(kinds, default=""),
            pl.col("lat", "lon"),
        )
        if not self.plan.text or self.vocabulary_size:
            posts = posts.filter(kind != "bots")  # undetectable without their templates
        on_centroid = (pl.col("lat") == CITY_CENTRE[0]) & (pl.col("lon") == CITY_CENTRE[1])
        posts = posts.filter(~on_centroid)  # the binner excludes them after its first days
        if self.dense_decoys:
            centre = coordinates.median().over("planted")
            contracted = pl.when(kind == "scattered").then(centre + (coordinates - centre) / 4)
            posts = posts.with_columns(contracted.otherwise(coordinates))
        if self.snap_to_venues:
            posts = posts.with_columns((coordinates / VENUE_DEGREES).round() * VENUE_DEGREES)
        events = {event.id for event in truth.events}
        if self.vocabulary_size:
            posts = posts.with_columns(text=pl.Series(self._generate_captions(posts, events)))
        planted = posts.filter(pl.col("planted").is_in(events)).select("id", "planted")
        return Stream(self.plan.create_area(), posts, dict(planted.rows()))

    def _generate_captions(self, posts: pl.DataFrame, events: set[str]) -> list[str]:
        """Return Zipf-distributed captions with no category keywords, plus events' topic words."""
        rng = random.Random(self.plan.seed)
        words = [
            "".join(rng.choices(ascii_lowercase, k=7)) for _ in range(2 * self.vocabulary_size)
        ]
        common, rare = words[: self.vocabulary_size], words[self.vocabulary_size // 2 :]
        cumulative_weights = list(
            accumulate(1 / (rank + 2) for rank in range(self.vocabulary_size))
        )
        topics = {
            e: (rng.sample(rare, rng.randint(3, 8)), rng.uniform(0.35, 0.9)) for e in sorted(events)
        }
        sizes = Counter(posts["planted"].to_list())
        large = [event for event in sorted(events) if sizes[event] >= MIN_TOPICLESS_POSTS]
        for event in large[::3]:  # a large crowd is an event whatever its captions say
            del topics[event]
        captions = []
        for text, event_id in posts.select("text", "planted").iter_rows():
            caption = rng.choices(common, cum_weights=cumulative_weights, k=rng.randint(2, 8))
            topic, share = topics.get(event_id, ([], 0))
            if rng.random() < share:
                caption += rng.sample(topic, rng.randint(1, 3))
                rng.shuffle(caption)
            captions.append(" ".join(caption) if text else "")
        return captions


class RecordingScorer(DefaultScorer):
    """Records examples and returns probability 0, so the current model cannot bias them."""

    def __init__(self, classifier, event_by_post):
        super().__init__(
            classifier.area, classifier.scorer.model, classifier.corpus, classifier.keyword_prior
        )
        self.event_by_post, self.examples = event_by_post, []

    def score_candidate(self, candidate, posts, reader):
        recorded, clusters = set(), super().score_candidate(candidate, posts, reader)
        for cluster in sorted(clusters, key=_count_cluster_users, reverse=True):
            first_posts = get_first_posts(cluster.posts)
            events = Counter(
                self.event_by_post[post.id] for post in first_posts if post.id in self.event_by_post
            )
            event, users = events.most_common(1)[0] if events else ("", 0)
            share = users / len(first_posts)
            if len(first_posts) >= MIN_USERS and share >= 0.5 and event not in recorded:
                self.examples.append(Example(event, cluster.features, True))
                recorded.add(event)
            elif len(first_posts) >= MIN_USERS and share < 0.2:
                self.examples.append(Example(candidate.id, cluster.features, False))
        return [replace(cluster, probability=0.0) for cluster in clusters]


def _count_cluster_users(cluster):
    return count_users(cluster.posts)


def collect_simulated_examples(stream: Stream, network: CrowdNetwork) -> list[Example]:
    """Return an example per scored cluster, named by its true event or else by its candidate."""
    classifier = ClassifierStage(stream.area)
    classifier.crowd_detector.network = network
    classifier.scorer = recorder = RecordingScorer(classifier, stream.event_by_post)
    list(run_classifier(stream, classifier))
    return recorder.examples


def collect_hindsight_examples(stream: Stream, network: CrowdNetwork) -> list[Example]:
    """Return the examples that a live area would label for itself, each named by its tick."""
    classifier, examples = ClassifierStage(stream.area), []
    classifier.crowd_detector.network = network
    for _ in run_classifier(stream, classifier):
        examples += [
            Example(str(example.time), hindsight.get_example_features(example), example.is_event)
            for example in classifier.state.examples
        ]
        del classifier.state.examples[:]  # which also leaves too few for a refit
    return examples


def compute_sample_weights(examples: list[Example]) -> np.ndarray:
    """Weight an event's first scorings most, and down-weight candidates with many scorings."""
    sizes, counts, weights = Counter((e.name, e.is_event) for e in examples), Counter(), []
    for example in examples:
        counts[key := (example.name, example.is_event)] += 1
        early = example.is_event and counts[key] <= EARLY_SCORING_COUNT
        weights.append(1.0 if early else sizes[key] ** (-1 if example.is_event else -0.5))
    return np.array(weights)


class StubPostReader(PostReader):
    """Returns `posts` once as the area's background, and no history for any cell."""

    def __init__(self, posts):
        self.pending = [posts]

    def read_latest_posts(self, end, seconds):
        return self.pending.pop() if self.pending else []

    def sample_cell_background(self, cell, end):
        return []


def collect_real_examples(candidates: list[Example]) -> list[Example]:
    """Return the word features of labelled `candidates`, which have no forecast or cells.

    Incidents are excluded: they are dispatch bots, which the default method must not report.
    """
    background_posts = [
        post for example in candidates if not example.is_event for post in example.posts
    ]
    background = Background(Candidate(cells=[0]), StubPostReader(background_posts), SampleCache())
    examples = []
    for example in candidates:
        if count_users(example.posts) >= MIN_USERS and example.category != "incident":
            candidate = Candidate(
                start_time=example.posts[0].time, end_time=example.posts[-1].time + 1
            )
            context = CandidateContext(candidate, example.posts, background, square_metres=500**2)
            cluster = (find_clusters(context) or [PostCluster(context.posts or example.posts)])[0]
            features = Evidence(cluster, context).compute_word_features(KeywordPrior(Tallies()))
            examples.append(Example(example.name, features, example.is_event))
    return examples
