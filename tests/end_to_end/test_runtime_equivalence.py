"""One input gives identical events in `detect`, in `up`, and on Kafka with any replica count."""

import json
import signal

import pytest

from hubbub.export import get_event_properties
from hubbub.services.simulator.city import CitySimulator
from hubbub.services.simulator.plan import SimulationPlan
from hubbub.v1.events_pb2 import EVENT_STATE_ENDED, EVENT_STATE_OPEN
from tests.servers.deployment import create_embedded_deployment, create_kafka_deployment

SMALL_CITY = {"days": 4, "posts_per_day": 1500, "grid": (6, 6)}
PLANS = {
    "default": SimulationPlan(seed=1, **SMALL_CITY),
    "delhi": SimulationPlan(seed=2, timezone="Asia/Kolkata", **SMALL_CITY),
}
SOURCE_NAMES = {"default": "file", "delhi": "delhi"}  # `detect` names its source "file"
AREAS = [PLANS["default"].create_area(), PLANS["delhi"].create_area(name="delhi", shards=8)]


class CityFiles:
    def __init__(self, directory):
        self.files = {name: directory / f"{name}.csv" for name in PLANS}
        self.sources = {
            SOURCE_NAMES[name]: {"kind": "file", "area": name, "paths": [str(path)]}
            for name, path in self.files.items()
        }
        self.end_times = {}
        for name, plan in PLANS.items():
            CitySimulator(plan).write_files(self.files[name])
            last_post_time = CitySimulator(plan).generate_posts()["time"][-1]
            self.end_times[name] = (last_post_time // 300 + 1) * 300

    def wait_for_results(self, deployment):
        for name, end in self.end_times.items():
            deployment.wait_for_event_time(name, end)
        return deployment.read_events(), deployment.read_collections()


@pytest.fixture(scope="module")
def city_files(tmp_path_factory):
    return CityFiles(tmp_path_factory.mktemp("cities"))


@pytest.fixture(scope="module")
def embedded_results(city_files, tmp_path_factory):
    with create_embedded_deployment(
        tmp_path_factory.mktemp("up"), AREAS, sources=city_files.sources
    ) as deployment:
        deployment.start_processes("up")
        return city_files.wait_for_results(deployment)


def test_up_matches_detect(city_files, embedded_results, run_hubbub, tmp_path):
    plan, out = PLANS["default"], tmp_path / "events.jsonl"
    area_options = [
        f"--bbox={','.join(map(str, plan.bbox))}",
        "--grid=6x6",
        f"--timezone={plan.timezone}",
    ]
    run_hubbub("detect", city_files.files["default"], *area_options, "--out", out)
    detected = [json.loads(line) for line in out.read_text().splitlines()]
    reported = [e for e in embedded_results[0] if e.state in (EVENT_STATE_OPEN, EVENT_STATE_ENDED)]
    assert {event.area for event in reported} == set(PLANS)
    zone = AREAS[0].zone_info
    assert [get_event_properties(e, zone) for e in reported if e.area == "default"] == detected


@pytest.mark.parametrize("forecaster_count", [1, 3])
def test_kafka_matches_up(
    city_files, embedded_results, kafka_server, postgresql_server, tmp_path, forecaster_count
):
    with create_kafka_deployment(
        kafka_server, postgresql_server, tmp_path, AREAS, sources=city_files.sources
    ) as deployment:
        deployment.start_services(forecaster_count, excluded=["collector"])
        deployment.start_processes("collector")
        assert city_files.wait_for_results(deployment) == embedded_results
        replicas = [name for name in deployment.processes if name.startswith("forecaster")]
        assert all(deployment.read_metric(name, "hubbub_records_total") for name in replicas)
        for name in list(deployment.processes):
            assert deployment.stop_process(name, signal.SIGTERM) == 0
            lines = map(json.loads, (tmp_path / f"{name}.log").read_text().splitlines())
            assert "stopped" in [line["message"] for line in lines]
