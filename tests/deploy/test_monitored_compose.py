"""Runs the Compose file's services with the demo feed, scraped by a real Prometheus."""

import re
import signal
import time

import pytest

from tests.deploy.containers import load_compose_topology
from tests.deploy.prometheus import (
    DASHBOARDS,
    RULES,
    extract_grouping_labels,
    extract_selectors,
    run_prometheus,
)
from tests.deploy.system import run_system
from tests.servers.fixtures import skip_if_unavailable

PANELS = [panel for dashboard in DASHBOARDS for panel in dashboard["panels"]]
BOUNDED_LABELS = """area source shard step reason cause category state change outcome method route
    code le __name__ job instance service"""


@pytest.fixture(scope="module")
def compose_system(
    built_image, env_file, generated_secrets, kafka_server, postgresql_server, tmp_path_factory
):
    directory = tmp_path_factory.mktemp("compose")
    with (
        skip_if_unavailable(),
        run_system(
            load_compose_topology(env_file),
            built_image,
            directory,
            kafka_server.address,
            postgresql_server,
        ) as system,
    ):
        yield system


@pytest.fixture(scope="module")
def prometheus_server(compose_system, generated_secrets, tmp_path_factory):
    """Prometheus, two scrapes after the feed has caught up and one post has been rejected."""
    with (
        skip_if_unavailable(),
        run_prometheus(compose_system, tmp_path_factory.mktemp("prometheus")) as prometheus,
    ):
        compose_system.wait_until(
            lambda: len(prometheus.run_query("hubbub_watchers")), "a first scrape"
        )
        compose_system.start_replicas("demo-feed")
        caught_up = "count(hubbub_event_time_behind_seconds < 2 * 3600) >= 8"
        compose_system.wait_until(
            lambda: prometheus.run_query(caught_up), "every stage to catch up"
        )
        invalid_post = {"user": "a", "time": int(time.time()), "lat": 91, "lon": 0}
        compose_system.request_json(
            "collector:8081",
            "/v1/posts?ended=true",
            generated_secrets["WRITE_TOKEN"],
            [invalid_post],
        )
        compose_system.request_json("query:8080", "/api/v1/events", generated_secrets["READ_TOKEN"])
        for _ in range(2):
            # `timestamp` returns the evaluation time unless its argument is a bare selector.
            replica_count = len(compose_system.service_replicas)
            scraped = f"sum(up and timestamp(up) > {time.time()}) == {replica_count}"
            compose_system.wait_until(
                lambda query=scraped: prometheus.run_query(query), "another scrape"
            )
        yield prometheus


def test_event_is_served_over_http_and_grpc(compose_system, prometheus_server, generated_secrets):
    token = generated_secrets["READ_TOKEN"]
    events = compose_system.request_json("query:8080", "/api/v1/events", token)["events"]
    query = ["--server", compose_system.resolve_address("query:50051"), "--token", token]
    assert events[0]["id"] in compose_system.replicas["query"].run_command("events", "list", *query)
    assert prometheus_server.run_query("sum(hubbub_events_total) > 0")


def test_two_forecasters_divide_the_shards(compose_system, prometheus_server):
    even_split_query = "count(count by (instance) (hubbub_forecast_age_seconds) == 1) == 2"
    compose_system.wait_until(
        lambda: prometheus_server.run_query(even_split_query), "one shard on each"
    )


def test_doctor_passes_all_checks(compose_system, prometheus_server):
    report = compose_system.replicas["collector"].run_command("doctor")
    assert all(line.startswith("ok") for line in report.splitlines()), report
    assert "2 forecaster" in report


def test_no_kernel_is_compiled_at_run_time(compose_system, prometheus_server, built_image):
    assert prometheus_server.run_query("hubbub_clustered_posts_total > 0")
    assert not [
        name
        for r in compose_system.replicas.values()
        for name in built_image.list_runtime_compiled_kernels(r.tmp_directory)
    ]


@pytest.mark.parametrize("panel", PANELS, ids=[panel["title"] for panel in PANELS])
def test_every_panel_query_returns_series(prometheus_server, panel):
    for target in panel["targets"]:
        results = prometheus_server.run_query(target["expr"])
        legend = set(re.findall(r"{{\s*(\w+)", target.get("legendFormat", "")))
        assert results and legend <= {*results[0]["metric"]}
        series = [
            prometheus_server.run_query(selector) for selector in extract_selectors(target["expr"])
        ]
        labels = {label for samples in series for sample in samples for label in sample["metric"]}
        assert extract_grouping_labels(target["expr"]) <= labels


def test_area_variable_lists_configured_area(prometheus_server):
    for dashboard in DASHBOARDS:
        variable_query = dashboard["templating"]["list"][-1]["query"]
        metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable_query).groups()
        assert prometheus_server.call_api(f"label/{label}/values", **{"match[]": metric}) == [
            "demo"
        ]


@pytest.mark.parametrize("rule", RULES, ids=[rule["alert"] for rule in RULES])
def test_every_rule_reads_series_that_exist(prometheus_server, rule):
    results = {
        selector: prometheus_server.run_query(selector)
        for selector in extract_selectors(rule["expr"])
    }
    assert results and all(results.values()), [name for name in results if not results[name]]
    labels = {label for series in results.values() for label in series[0]["metric"]}
    assert extract_grouping_labels(rule["expr"]) <= labels


def test_every_rule_is_evaluated_and_none_fires(prometheus_server):
    (group,) = prometheus_server.call_api("rules")["groups"]
    assert [rule["health"] for rule in group["rules"]] == ["ok"] * len(RULES)
    assert not prometheus_server.run_query('ALERTS{alertstate="firing"}')


def test_all_labels_have_bounded_cardinality(prometheus_server):
    series = [sample["metric"] for sample in prometheus_server.run_query('{__name__=~"hubbub_.*"}')]
    assert {label for sample in series for label in sample} <= set(BOUNDED_LABELS.split())


def test_feed_restart_is_deduplicated_and_services_exit_cleanly(compose_system, prometheus_server):
    def sum_metric(metric):
        return float(prometheus_server.run_query(f"sum({metric})")[0]["value"][1])

    sent_count = sum_metric("hubbub_posts_collected_total")
    compose_system.replicas["demo-feed"].process.stop_process()
    compose_system.start_replicas("demo-feed")
    compose_system.wait_until(
        lambda: sum_metric("hubbub_posts_collected_total") > 1.9 * sent_count, "duplicates"
    )
    assert sum_metric("hubbub_posts_stored_total") < 1.1 * sent_count
    compose_system.replicas["demo-feed"].process.stop_process()
    for name, replica in compose_system.service_replicas.items():
        assert replica.process.stop_process(signal.SIGTERM) == 0, name
        assert not replica.passes_probe(replica.container.probes[0])
