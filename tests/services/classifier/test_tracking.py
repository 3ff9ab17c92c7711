"""Tests of the event tracker on scripted scores."""

from collections import defaultdict
from dataclasses import replace
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hubbub.cells import METRES_PER_DEGREE
from hubbub.config.area import Area
from hubbub.events import states
from hubbub.events.footprint import get_footprint_distance
from hubbub.events.posts import Post
from hubbub.events.states import ENDED, MERGED, OPEN, RETRACTED
from hubbub.services.classifier.model import load_bundled_model
from hubbub.services.classifier.scoring import ScoredCluster
from hubbub.services.classifier.tracking import EventTracker
from hubbub.times import HOUR, MINUTE
from hubbub.v1.candidates_pb2 import Candidate
from hubbub.v1.classifier_pb2 import ClassifierState

AREA = Area(min_probability=0.5)


class TrackerHarness:
    """Runs the tracker, and stands in for its post reader."""

    def __init__(self):
        self.state, self.stored_posts, self.tick = ClassifierState(), {}, 10 * MINUTE

    def create_posts(self, name, north_metres=0, start=0, caption="", count=6):
        lat = 40.7 + north_metres / METRES_PER_DEGREE
        user = len(self.stored_posts)
        posts = [
            Post(start + n * MINUTE, f"{name}{n}", user + n, lat, -74, "", caption, "feed")
            for n in range(count)
        ]
        self.stored_posts |= {post.key: post for post in posts}
        self.tick = max(self.tick, posts[-1].time + 1)
        return posts

    def read_posts_by_key(self, keys, start, tick):
        return sorted(self.stored_posts[key] for key in keys if key in self.stored_posts)

    def apply_scores(self, candidate_id, *scores, backfill=False):
        clusters = [create_cluster(posts, probability) for posts, probability in scores]
        return self.apply_clusters(candidate_id, clusters, backfill)

    def apply_clusters(self, candidate_id, clusters, backfill=False):
        posts = sorted({post for cluster in clusters for post in cluster.posts})
        tracker = self._create_tracker(backfill)
        return list(tracker.apply_scores(self._get_state(candidate_id), posts, clusters))

    def close_candidate(self, candidate_id):
        candidate_state = self._get_state(candidate_id)
        revisions = list(self._create_tracker().close_candidate(candidate_state))
        self.state.cases.remove(candidate_state)
        return revisions

    def delete_posts(self, posts):
        for post in posts:
            self.stored_posts.pop(post.key, None)
        return list(self._create_tracker().delete_posts({post.key for post in posts}))

    def _create_tracker(self, backfill=False):
        return EventTracker(AREA, self.state, self, self.tick, backfill)

    def _get_state(self, candidate_id):
        existing = (state for state in self.state.cases if state.candidate.id == candidate_id)
        state = next(existing, None) or self.state.cases.add(candidate=Candidate(id=candidate_id))
        state.candidate.tick_time = self.tick  # as the stage does before each scoring
        return state


def create_cluster(posts, probability):
    return ScoredCluster(
        posts=sorted(posts),
        words={word: 1.0 for post in posts for word in post.distinct_words},
        expected_users=1.0,
        features={"size": len(posts)},
        model=load_bundled_model("default"),
        probability=probability,
        category="",
    )


def get_states(revisions):
    return [event.state for event in revisions]


@pytest.fixture
def harness():
    return TrackerHarness()


def test_event_is_retracted_only_by_a_low_score_of_its_own_posts(harness):
    posts, distant = harness.create_posts("a"), harness.create_posts("b", 2000)
    assert get_states(harness.apply_scores("A", (posts, 0.99))) == [OPEN]
    assert harness.apply_scores("A") == harness.apply_scores("A", (distant, 0.01)) == []
    assert get_states(harness.apply_scores("A", (posts, 0.05))) == [RETRACTED]
    assert get_states(harness.apply_scores("A", (posts, 0.4))) == [RETRACTED]
    assert get_states(harness.apply_scores("A", (posts, 0.9))) == [OPEN]


def test_unscored_event_ends_when_idle_and_reopens_with_new_posts(harness):
    posts = harness.create_posts("a")
    (opened,) = harness.apply_scores("A", (posts, 0.9))
    harness.tick += HOUR
    assert get_states(harness.apply_scores("A")) == [ENDED]
    posts += harness.create_posts("b", start=harness.tick)
    (reopened,) = harness.apply_scores("A", (posts, 0.9))
    assert (reopened.id, reopened.state, reopened.detect_time) == (
        opened.id,
        OPEN,
        opened.detect_time,
    )
    assert (reopened.evidence.detect_features, reopened.evidence.features) == (
        {"size": 6},
        {"size": 12},
    )


def test_event_with_all_posts_deleted_claims_no_other_cluster(harness):
    posts, distant = harness.create_posts("a"), harness.create_posts("b", 22_000)
    (deleted,) = harness.apply_scores("A", (posts, 0.9))
    assert get_states(harness.delete_posts(posts)) == [RETRACTED]
    assert not harness.state.followed
    (opened,) = harness.apply_scores("B", (distant, 0.9))
    assert opened.id != deleted.id


def test_open_event_survives_a_merge_with_an_older_retracted_one(harness):
    older, newer = harness.create_posts("a"), harness.create_posts("b", 330, caption="seal")
    harness.apply_scores("A", (older, 0.9))
    revisions = harness.apply_scores("A", (older, 0.05), (newer, 0.9))
    assert get_states(revisions) == [OPEN, RETRACTED]
    survivor, merged = harness.apply_scores("A", (older + newer, 0.3))
    assert (survivor.id, survivor.state, survivor.users) == (revisions[0].id, OPEN, 12)
    assert (merged.state, merged.merged_into) == (MERGED, survivor.id)


def test_event_leaves_backfill_when_it_continues_live(harness):
    posts = harness.create_posts("a")
    assert harness.apply_scores("A", (posts, 0.9), backfill=True)[0].backfill
    (live,) = harness.apply_scores("A", (posts, 0.9))
    assert not live.backfill


@pytest.mark.parametrize(
    ("caption", "metres", "start", "expected_count"),
    [
        ("warehouse fire", 600, 3 * HOUR, 2),
        ("warehouse fire", 600, 20 * MINUTE, 1),
        ("warehouse fire", 50, 2 * HOUR, 1),
        ("", 100, HOUR, 1),
        ("", 450, 20 * MINUTE, 2),
        ("", 0, 150 * MINUTE, 2),
    ],
)
def test_later_cluster_continues_an_event_only_if_near_or_soon(
    harness, caption, metres, start, expected_count
):
    revisions = harness.apply_scores("A", (harness.create_posts("a", caption=caption), 0.9))
    harness.tick += 30 * MINUTE
    harness.close_candidate("A")
    revisions += harness.apply_scores("B", (harness.create_posts("b", metres, start, caption), 0.9))
    assert len({event.id for event in revisions}) == expected_count


def test_moving_crowd_is_one_event_whose_footprint_covers_its_path(harness):
    revisions = []
    for step in range(13):
        posts = harness.create_posts(f"{step}-", 200 * step, step * 12 * MINUTE, "teachers strike")
        revisions += harness.apply_scores(str(step), (posts, 0.9))
    event = revisions[-1]
    assert {revision.id for revision in revisions} == {event.id} and event.users == 78
    assert all(
        get_footprint_distance(event, (p.lat, p.lon)) < 1 for p in harness.stored_posts.values()
    )


def test_cluster_without_keywords_joins_an_event_only_if_its_captions_have_the_topic(harness):
    harness.apply_scores("A", (harness.create_posts("a", caption="teachers strike"), 0.9))
    for caption, expected_user_counts in (("coffee", []), ("strike", [12])):
        cluster = replace(
            create_cluster(harness.create_posts(caption, 100, 0, caption), 0.9), words={}
        )
        assert [
            event.users for event in harness.apply_clusters("B", [cluster])
        ] == expected_user_counts


def test_expected_users_and_reason_cover_the_whole_event(harness):
    harness.apply_scores("A", (harness.create_posts("a", count=11), 0.9))
    (event,) = harness.apply_scores("B", (harness.create_posts("b", 0, 30 * MINUTE, count=11), 0.9))
    assert event.expected_users == pytest.approx(4)  # 1 user in each 10 minutes
    assert event.evidence.reasons[0] == "22 users posted in 40 minutes, where 4.0 is usual."


candidate_ids = st.sampled_from("AB")
scores = st.tuples(st.sets(st.integers(0, 3), min_size=1), st.sampled_from([0.01, 0.3, 0.9, 0.99]))
operations = st.one_of(
    st.tuples(st.just("score"), candidate_ids, st.lists(scores, max_size=3)),
    st.tuples(st.just("score"), candidate_ids, st.lists(scores, min_size=1, max_size=3)),
    st.tuples(st.just("close"), candidate_ids),
    st.tuples(st.just("delete"), st.integers(0, 3), st.integers(1, 6)),
    st.tuples(st.just("wait"), st.sampled_from([10 * MINUTE, 2 * HOUR])),
)


@given(st.lists(operations, min_size=6, max_size=20))
@settings(max_examples=150)
def test_revisions_follow_the_transition_table(script):
    harness, histories = TrackerHarness(), defaultdict(list)
    groups = [
        harness.create_posts(name, metres, caption=caption)
        for name, metres, caption in (
            ("a", 0, ""),
            ("b", 200, "fire"),
            ("c", 800, "fire"),
            ("d", 5000, ""),
        )
    ]
    for operation in script:
        revisions = []
        harness.tick += MINUTE
        match operation:
            case "score", candidate_id, group_scores:
                unused, clusters = set(harness.stored_posts.values()), []
                for indices, probability in group_scores:
                    if posts := [p for index in indices for p in groups[index] if p in unused]:
                        unused.difference_update(posts)
                        clusters.append((posts, probability))
                revisions = harness.apply_scores(candidate_id, *clusters)
            case "close", candidate_id:
                revisions = harness.close_candidate(candidate_id)
            case "delete", index, count:
                revisions = harness.delete_posts(groups[index][:count])
            case "wait", seconds:
                harness.tick += seconds
        stored_ids = {post.id for post in harness.stored_posts.values()}
        for event in revisions:
            previous = histories[event.id][-1].state if histories[event.id] else states.UNREPORTED
            histories[event.id].append(event)
            assert stored_ids.issuperset(event.post_ids)
            if event.state == MERGED and previous in states.LISTED_STATES:
                survivor = histories[event.merged_into][-1]
                assert states.is_listed(survivor) or survivor.probability < 0.1
            if event.state == RETRACTED != previous:
                assert event.probability < 0.1 or not event.post_ids
    for history in histories.values():
        assert [event.revision for event in history] == list(range(1, len(history) + 1))
        sequence = [states.UNREPORTED, *get_states(history)]
        assert all(states.find_transition(*pair) for pair in pairwise(sequence))


def test_listed_event_keeps_its_last_probability_at_or_above_the_threshold(harness):
    posts, probabilities = [], []
    for index, score in enumerate([0.9, 0.6, 0.3, 0.55, 0.05]):
        posts += harness.create_posts(f"part{index}-", start=index * 6 * MINUTE)
        (revision,) = harness.apply_scores("A", (posts, score))
        probabilities.append(revision.probability)
    assert probabilities == [0.9, 0.6, 0.6, 0.55, 0.05] and revision.state == RETRACTED
