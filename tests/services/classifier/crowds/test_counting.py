"""Tests of sites, arrivals and baselines against brute-force counts."""

import numpy as np
import pytest

from hubbub.cells import project_to_metres
from hubbub.config.area import Area
from hubbub.services.classifier.crowds.arrivals import POST_DTYPE, ArrivalIndex, select_arrivals
from hubbub.services.classifier.crowds.baseline import Baseline, count_by_site_and_hour
from hubbub.services.classifier.crowds.definition import compute_crowd_score, compute_required_count
from hubbub.services.classifier.crowds.history import get_utc_offsets
from hubbub.services.classifier.crowds.network import CrowdNetwork
from hubbub.services.classifier.crowds.profiles import DiscProfiles
from hubbub.services.classifier.crowds.sites import FINE_GRID
from hubbub.times import DAY, HOUR, to_local_seconds

SITE, OTHER_SITE = FINE_GRID.locate_points(np.array([50.0, 50.1]), np.array([8.0, 8.0]))


@pytest.mark.parametrize(("lat", "lon"), [(0, 0), (49.28, -123.1), (-16.8, 180), (78.2, 15.6)])
def test_disc_count_lies_between_inner_and_outer_circle_counts(lat, lon):
    rng, posts = np.random.default_rng(0), np.zeros(2000, POST_DTYPE)
    posts["time"] = posts["user"] = np.arange(2000)
    posts["lat"] = lat + rng.uniform(-0.005, 0.005, 2000)
    posts["lon"] = (
        lon + rng.uniform(-0.005, 0.005, 2000) / np.cos(np.radians(lat)) + 180
    ) % 360 - 180
    arrivals = select_arrivals(posts, 0)
    times = np.tile([500, 1500], (50, 1))
    counts = np.diff(ArrivalIndex(arrivals).count_in_discs(arrivals["site"][:50], times))[:, 0]
    window = posts[500:1500]
    distances = np.array(
        [
            np.hypot(*project_to_metres(window["lat"], window["lon"], p["lat"], p["lon"]))
            for p in posts[:50]
        ]
    )
    assert ((distances <= 50).sum(axis=1) <= counts).all()
    assert (counts <= (distances <= 350).sum(axis=1)).all()
    assert (distances <= 160).sum() < counts.sum() < (distances <= 200).sum()


def test_user_arrives_again_only_elsewhere_or_hours_later():
    timeline = [(0, 50.0), (60, 50.001), (HOUR, 50.1), (2 * HOUR, 50.0), (11 * HOUR, 50.0)]
    posts = np.array([(time, 7, lat, 8, False) for time, lat in timeline], POST_DTYPE)
    assert select_arrivals(posts, 0)["time"].tolist() == [0, HOUR, 11 * HOUR]
    assert select_arrivals(posts, 30)["time"].tolist() == [HOUR, 11 * HOUR]


def count_day(crowd_size=0, hours=range(24)):
    """Return a day with 1 arrival an hour at `SITE`, 50 elsewhere, and a crowd at 19:00."""
    arrivals = [(site, hour) for hour in hours for site in [SITE, *[OTHER_SITE] * 50]]
    return count_by_site_and_hour(*np.array(arrivals + [(SITE, 19)] * crowd_size).T)


def test_baseline_excludes_occasional_crowds_and_counts_them():
    history = {day: count_day(100 * (day % 7 == 0)) for day in range(28)}
    baseline, sites = Baseline(30, history), np.array([SITE])
    (profile,) = DiscProfiles(baseline).get_profiles(sites)
    assert baseline.get_cumulative_rates(sites)[0, -1] == pytest.approx(24, rel=0.05)
    assert (profile["crowd_days"], profile["max_day"]) == (4, 124)


def test_partly_collected_day_does_not_lower_baseline():
    history = {0: count_day(hours=range(20, 24)), 1: count_day()}
    assert np.diff(Baseline(4, history).get_cumulative_rates(np.array([SITE]))) == pytest.approx(1)


@pytest.mark.parametrize("score", [0.6, 1, 3])
def test_required_count_inverts_crowd_score(score):
    expected = np.random.default_rng(0).exponential(5, 100)
    counts = compute_required_count(expected, 3 * HOUR, 13, score)
    assert compute_crowd_score(counts, expected, 3 * HOUR, 13) == pytest.approx(score)


def test_arrivals_do_not_depend_on_batch_length():
    rng, posts = np.random.default_rng(0), np.zeros(2000, POST_DTYPE)
    posts["time"] = np.sort(rng.integers(20 * HOUR, size=2000))
    posts["user"] = rng.choice(rng.integers(-(2**63), 2**63, 300), 2000)
    posts["lat"] = rng.integers(3, size=2000) / 100
    batches = [
        select_arrivals(posts[posts["time"] < (hour + 1) * HOUR], hour * HOUR) for hour in range(20)
    ]
    assert np.array_equal(np.concatenate(batches), select_arrivals(posts, 0))


def test_utc_offsets_follow_clock_changes():
    area = Area(timezone="America/Vancouver")
    times = 1_420_070_400 + np.sort(np.random.default_rng(0).integers(365 * DAY, size=2000))
    expected = [to_local_seconds(time, area.zone_info) - time for time in times.tolist()]
    assert get_utc_offsets(times, area).tolist() == expected and len(set(expected)) == 2


def test_network_clips_its_inputs_and_rectifies_its_units():
    network = CrowdNetwork(
        trained_on="",
        features=["a"],
        minimums=[-10],
        maximums=[2 * np.sinh(3)],
        knees=[2],
        hidden_weights=[[1, -1]],
        hidden_biases=[0, 1],
        output_weights=[10, 1],
        output_bias=0.5,
    )
    features = {"a": np.array([2 * np.sinh(-1), 2 * np.sinh(2), 1e9])}
    assert network.predict_log_odds(features).tolist() == [2.5, 20.5, 30.5]
