"""Browser tests of the status that the page displays."""

import time

import pytest
from playwright.sync_api import expect

from hubbub.config.area import Area
from hubbub.store import sources
from hubbub.times import HOUR
from hubbub.v1.collector_pb2 import PushPostsRequest
from tests.servers.clients import PushClient
from tests.servers.deployment import create_kafka_deployment
from tests.servers.fixtures import skip_if_unavailable
from tests.servers.kafka import run_kafka_server
from tests.servers.postgresql import run_postgresql_server
from tests.services.query.web.pages import expect_feed, select_option, wait_for_page
from tests.services.query.web.sample_site import (
    FIRE,
    MATCH,
    NOW,
    make_past_event,
    put_hour,
    serve_site,
)


def expect_status(page, label, notice=""):
    expect(page.locator("#status")).to_have_text(label)
    expect(page.locator("#notice")).to_contain_text(notice)


@pytest.fixture
def current_page(browser_page):
    """A page whose clock is at the sample's `NOW`, which a long test run leaves in the past."""
    browser_page.clock.set_fixed_time(NOW)
    return browser_page


def test_status_follows_area_and_sources(current_page, populated_store, base_url):
    def set_source(name, seconds_until_silent):
        now = time.time()
        progress = {"heard": now, "silent_time": now + seconds_until_silent}
        with populated_store.engine.begin() as db:
            sources.upsert_progress(db, "nyc", name, progress | {"ended": False, "backfill": False})

    current_page.goto(base_url + "#area=nowhere")
    expect_status(current_page, "Unknown area", 'There is no area "nowhere"')
    select_option(current_page, "Area", "paris")
    expect_status(current_page, "No data")
    select_option(current_page, "Area", "nyc")
    for state, label in [("warming_up", "Warming up"), ("outage", "Outage")]:
        put_hour(populated_store, 1, state)
        expect_status(current_page, label)
    set_source("feed", HOUR)  # it is back, although no tick has closed since
    expect_status(current_page, "Watching, with gaps")
    set_source("scanner", -1)
    expect_status(current_page, "Partial outage", "from scanner since")
    set_source("feed", -1)
    expect_status(current_page, "Outage", "No posts have arrived since")


def test_stalled_pipeline_shows_stale_notice(browser_page, base_url):
    browser_page.clock.set_fixed_time(NOW + 2 * HOUR)
    browser_page.goto(base_url)
    expect_status(browser_page, "Not up to date", "Nothing is known after")


def test_classifier_that_never_ran_is_not_watching(current_page, sqlite_store):
    for hours_ago in (1, 2, 3):
        put_hour(sqlite_store, hours_ago)
    with serve_site(sqlite_store) as base_url:
        current_page.goto(base_url)
        expect_status(current_page, "Not up to date", "Nothing is known after")
        sqlite_store.set_classified_time(NOW)
        expect_status(current_page, "Watching")


def test_page_reports_disconnect_and_resumes(current_page, populated_store):
    with serve_site(populated_store) as base_url:
        current_page.goto(base_url)
        expect_feed(current_page, FIRE, MATCH)
    expect_status(current_page, "Connection lost")
    select_option(current_page, "Area", "paris")
    expect(current_page.locator("#list")).to_contain_text("Cannot load")
    expect(current_page.locator("#feed li")).to_have_count(0)
    select_option(current_page, "Area", "nyc")
    populated_store.write_items(make_past_event("missed", 1, title="Parade"), time=NOW)
    with serve_site(populated_store, http_port=base_url.rstrip("/").rpartition(":")[2]):
        expect_feed(current_page, "Parade", FIRE, MATCH)
        expect_status(current_page, "Watching")


@pytest.fixture
def dedicated_servers():
    with (
        skip_if_unavailable(),
        run_kafka_server(dedicated=True) as kafka,
        run_postgresql_server(dedicated=True) as postgresql,
    ):
        yield kafka, postgresql


def test_status_on_separate_services(dedicated_servers, tmp_path, browser_page):
    page, (kafka, postgresql) = browser_page, dedicated_servers
    settings = {"sources": {"feed": {"kind": "push", "idle_after": 8}}}
    with create_kafka_deployment(kafka, postgresql, tmp_path, [Area()], **settings) as deployment:
        deployment.start_services(excluded=["clusterer"])
        client, now = PushClient(deployment), int(time.time())

        def push_until(condition, description, complete_time):
            """Keep pushing: for an idle source, the collector closes ticks up to the present."""

            def push_and_check():
                request = PushPostsRequest(source="feed", complete_time={"seconds": complete_time})
                request.start_time.seconds = now - 2 * HOUR
                client.push_request(request)
                return condition()

            wait_for_page(page, push_and_check, description)

        def push_until_status(label, complete_time):
            push_until(lambda: page.locator("#status").inner_text() == label, label, complete_time)

        page.goto(f"http://{deployment.get_address('query_http', 'query')}/")
        expect_status(page, "No data")
        push_until_status("Warming up", now - HOUR)
        push_until(
            lambda: deployment.get_event_time("event-keeper", "default"), "a tick", now - HOUR
        )

        deployment.stop_process("classifier")
        push_until_status("Not up to date", now)
        expect(page.locator("#notice")).to_contain_text("are not being processed")
        deployment.start_processes("classifier")
        push_until_status("Warming up", now)

        postgresql.simulate_crash()
        expect_status(page, "Database down")
        postgresql.start_server()
        push_until_status("Warming up", now)

        kafka.simulate_crash()
        expect_status(page, "Outage", "No posts have arrived since")
        kafka.start_server()
        push_until_status("Warming up", now)
