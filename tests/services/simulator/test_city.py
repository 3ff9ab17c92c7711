from datetime import date

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hubbub.cells import create_cell_index
from hubbub.services.simulator.city import CitySimulator
from hubbub.services.simulator.ground_truth import read_ground_truth
from hubbub.services.simulator.plan import CITY_CENTRE, SimulationPlan
from hubbub.times import HOUR

PLAN = SimulationPlan(posts_per_day=6000, days=14, grid=(10, 10))


@pytest.fixture(scope="module")
def simulation_output():
    city = CitySimulator(PLAN)
    return city.generate_posts(), city.get_ground_truth()


def get_local_times(posts):
    return pl.from_epoch(posts["time"]).dt.convert_time_zone(PLAN.timezone)


def test_posts_are_determined_by_seed():
    first, same_seed, other_seed = (
        CitySimulator(
            SimulationPlan(seed=seed, posts_per_day=300, days=2, grid=(4, 4))
        ).generate_posts()
        for seed in (1, 1, 2)
    )
    assert first.equals(same_seed)
    assert not first.equals(other_seed)


@settings(max_examples=8)
@given(
    st.builds(
        SimulationPlan,
        seed=st.integers(0, 99),
        posts_per_day=st.integers(1, 500),
        days=st.integers(1, 2),
        grid=st.tuples(st.integers(1, 40), st.integers(1, 40)),
        timezone=st.sampled_from(["UTC", "Asia/Kathmandu", "America/Santiago"]),
        start=st.dates(date(2020, 1, 1), date(2030, 1, 1)),
        events_per_day=st.integers(0, 3),
        decoys=st.booleans(),
    )
)
def test_posts_are_sorted_unique_and_within_plan_bounds(plan):
    city = CitySimulator(plan)
    posts = city.generate_posts()
    assert posts["time"].is_sorted()
    assert (
        posts["time"]
        .is_between(plan.get_timestamp(0), plan.get_timestamp(plan.days), closed="left")
        .all()
    )
    assert posts["id"].is_unique().all()
    assert (
        create_cell_index(plan.create_area()).locate_points(
            posts["lat"].to_numpy(), posts["lon"].to_numpy()
        )
        >= 0
    ).all()
    assert city.get_ground_truth().posts == len(posts)


def test_ground_truth_lists_event_posts(simulation_output):
    posts, truth = simulation_output
    for event in truth.events:
        event_posts = posts.filter(pl.col("id").is_in(event.post_ids))
        assert event_posts["planted"].unique().to_list() == [event.id]
        assert 8 <= event_posts["user"].n_unique() == event.users <= 80
        assert event_posts["time"].min() == event.start_time.timestamp()
        assert abs(event_posts["lat"].median() - event.lat) < 0.002


def test_all_event_and_decoy_kinds_are_injected(simulation_output):
    _, truth = simulation_output
    assert len({event.category for event in truth.events}) == 5
    assert {event.kind for event in truth.events} == {"single", "border", "pair", "show"}
    assert {decoy.kind for decoy in truth.decoys} == {"scattered", "flood", "bots", "city-point"}
    assert {decoy.users for decoy in truth.decoys if decoy.kind == "flood"} == {1}
    assert len({(show.lat, show.lon) for show in truth.events if show.kind == "show"}) == 1


def test_background_has_daily_seasonality_and_overdispersion(simulation_output):
    posts = simulation_output[0].filter(planted="")
    assert len(posts) == pytest.approx(PLAN.posts_per_day * PLAN.days, rel=0.2)
    hours = np.bincount(get_local_times(posts).dt.hour())
    assert hours[19] > 4 * hours[4]
    cell = create_cell_index(PLAN.create_area()).locate_points(
        posts["lat"].to_numpy(), posts["lon"].to_numpy()
    )
    posts = posts.with_columns(cell=cell, day=get_local_times(posts).dt.date())
    evenings = posts.filter(
        (get_local_times(posts).dt.hour() == 19) & (get_local_times(posts).dt.weekday() < 5)
    )
    users = evenings.group_by("cell", "day").agg(pl.col("user").n_unique())
    top_cells = (
        users.group_by("cell").agg(mean=pl.mean("user"), var=pl.var("user")).top_k(10, by="mean")
    )
    assert (top_cells["var"] / top_cells["mean"]).median() > 1.3


def test_city_has_outage_dst_transition_and_centroid(simulation_output):
    posts, truth = simulation_output
    assert posts["time"].diff().max() >= 5 * HOUR
    [(start, end)] = truth.outages
    assert not posts["time"].is_between(start.timestamp(), end.timestamp()).any()
    assert get_local_times(posts).dt.dst_offset().n_unique() == 2
    assert len(posts.filter(lat=CITY_CENTRE[0], lon=CITY_CENTRE[1])) > 0.03 * len(posts)


def test_captions_vary_and_contain_no_placeholders(simulation_output):
    text = simulation_output[0]["text"]
    assert 0.15 < (text == "").mean() < 0.25
    assert text.n_unique() > 0.4 * len(text)
    assert not text.str.contains(r"[${}|]").any()


def test_simulate_writes_posts_and_ground_truth(run_hubbub, tmp_path):
    run_hubbub("simulate", "--days", 2, "--posts-per-day", 200, "--no-text", cwd=tmp_path)
    posts = pl.read_csv(tmp_path / "posts.csv")
    truth = read_ground_truth(tmp_path / "posts.truth.json")
    assert posts.columns == ["id", "user", "time", "lat", "lon", "venue"]
    assert len(posts) == truth.posts
    assert set(truth.events[0].post_ids) < set(posts["id"])


@pytest.mark.parametrize(
    ("option", "value", "cause"),
    [
        ("--grid", "25", "--grid"),
        ("--days", 0, "--days"),
        ("--timezone", "Mars", "unknown time zone"),
    ],
)
def test_simulate_error_names_invalid_option(run_hubbub, tmp_path, option, value, cause):
    assert cause in run_hubbub("simulate", option, value, cwd=tmp_path, fails=True).stderr
    assert not list(tmp_path.iterdir())


def test_simulate_does_not_overwrite_real_posts_by_default(run_hubbub, tmp_path):
    (tmp_path / "posts.csv").write_text("real")
    assert "pass --out posts.csv" in run_hubbub("simulate", cwd=tmp_path, fails=True).stderr
    assert (tmp_path / "posts.csv").read_text() == "real"
