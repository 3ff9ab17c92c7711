"""Tests of serving the page, its scripts and the streets, without a browser."""

import json
import re

import pytest

from hubbub.config.deployment import Basemap, Config
from hubbub.services.query.web import page
from hubbub.services.query.web.basemap_routes import OPENFREEMAP_ORIGIN, get_map_origins
from hubbub.services.query.web.report import _compute_post_limit
from hubbub.times import HOUR, format_rfc3339
from tests.services.query.web.sample_site import NOW, serve_site
from tests.services.query.web.test_api import call_api, fetch_url


def test_missing_bundle_fails_only_the_page(populated_store, monkeypatch, tmp_path):
    monkeypatch.setattr(page, "BUNDLE_DIRECTORY", tmp_path / "absent")
    with serve_site(populated_store) as base_url, fetch_url(base_url) as response:
        assert response.status == 503 and "make frontend" in json.load(response)["error"]
        assert call_api(base_url, "events")[0] == 200


def test_script_is_cached_by_version(base_url):
    with fetch_url(base_url) as response:
        path = re.search(r'src="(static/\w+/live.js)"', response.read().decode())[1]
        assert "require-trusted-types-for" in response.headers["Content-Security-Policy"]
    with fetch_url(base_url + path) as script, fetch_url(f"{base_url}static/0/live.js") as outdated:
        assert "immutable" in script.headers["Cache-Control"]
        assert "javascript" in script.headers["Content-Type"]
        assert outdated.status == 404


@pytest.mark.parametrize(
    ("settings", "expected_origins"),
    [
        ({}, [OPENFREEMAP_ORIGIN]),
        ({"areas": {"a": {"gazetteer": "a.osm"}}}, []),
        ({"map": {"pmtiles": "a.pmtiles"}}, []),
        (
            {"map": {"style": "https://a.test/s?key=1", "origins": ["https://b.test"]}},
            ["https://a.test", "https://b.test"],
        ),
    ],
)
def test_page_may_connect_only_to_its_map(settings, expected_origins):
    assert get_map_origins(Config.model_validate(settings)) == expected_origins


def test_conflicting_backgrounds_are_rejected():
    with pytest.raises(ValueError, match="mutually exclusive"):
        Basemap(pmtiles="a.pmtiles", style="https://a.test/s")


def test_timeline_counts_filtered_events(base_url):
    def get_counts(query):
        return [tuple(row.values()) for row in call_api(base_url, query)[1]["intervals"]]

    match, fire = (format_rfc3339(NOW - 20 * HOUR), 1, 0), (format_rfc3339(NOW - 2 * HOUR), 1, 1)
    assert get_counts("timeline") == [match, fire]
    assert get_counts("timeline?words=smoke") == [fire]
    assert get_counts("timeline?area=paris") == []


@pytest.mark.parametrize(
    ("post_counts", "expected_limit"),
    [([105] + [5] * 440, 1000), ([1000] * 100, 200), ([50] * 5000, 10)],
)
def test_report_cuts_only_the_largest_events(post_counts, expected_limit):
    assert _compute_post_limit(post_counts) == expected_limit


def test_bundle_has_license_of_each_library():
    text = page.Bundle().get_text("licenses.txt")
    for holder in ("MapLibre contributors", "Protomaps LLC", "Arjun Barrett", "Jason Miller"):
        assert holder in text
