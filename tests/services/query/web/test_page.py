"""Browser tests of the list and the panel, on the live page and in the report."""

import json
import re
from pathlib import Path

from playwright.sync_api import expect

from hubbub.events.titles import WIDE_MODEL_NAME
from hubbub.services.query.web.report import write_report
from hubbub.times import HOUR, MINUTE
from tests.services.query.samples import NYC, make_collection, make_timestamp
from tests.services.query.web.pages import (
    PHONE,
    PHONE_LANDSCAPE,
    click_button,
    expect_feed,
    select_option,
)
from tests.services.query.web.sample_site import (
    FIRE,
    MARKUP,
    MATCH,
    NOW,
    add_markup_event,
    make_past_event,
)

SEARCH_VECTORS_PATH = Path(__file__).parents[3] / "shared/search/vectors.json"
GREEN_SVG = b'<svg xmlns="http://www.w3.org/2000/svg" width="256" height="256"/>'


def test_feed_shows_new_updated_and_retracted_event(browser_page, populated_store, base_url):
    browser_page.clock.set_fixed_time(NOW)  # a long test run leaves it in the past

    def write_event(**fields):
        populated_store.write_items(make_past_event("new", 1, title="Parade", **fields), time=NOW)

    with browser_page.expect_response("**/changes"):
        browser_page.goto(base_url)
    expect_feed(browser_page, FIRE, MATCH)
    expect(browser_page.locator("#status")).to_have_text("Watching")
    write_event(state="EVENT_STATE_OPEN")
    expect_feed(browser_page, "Parade", FIRE, MATCH)
    expect(browser_page.locator("#announcement")).to_have_text("New: Parade")
    browser_page.get_by_role("link", name="Parade").click()
    write_event(revision=2, users=77)
    expect(browser_page.locator("#summary")).to_contain_text("77")
    write_event(revision=3, state="EVENT_STATE_RETRACTED")
    expect_feed(browser_page, FIRE, MATCH)
    expect(browser_page.locator("#panel header")).to_contain_text("Retracted")


def test_filters_apply_and_stay_visible(browser_page, populated_store, get_page_url):
    fields = {"category": "CATEGORY_SPORT", "probability": 0.6, "severity": 55, "recurring": True}
    match = make_past_event("match", 20, title=MATCH, revision=2, **fields)
    populated_store.write_items(match, time=NOW)
    browser_page.goto(get_page_url())
    click_button(browser_page, "Filters")
    for label, value, titles in [
        ("Minimum probability", "0.9", [FIRE]),
        ("Minimum severity", "50", [MATCH]),
        ("Order", "severity", [MATCH, FIRE]),
        ("Recurring", "false", [FIRE]),
        ("State", "rejected", ["Rush hour"]),
        ("Period", "6", [FIRE]),
    ]:
        select_option(browser_page, label, value)
        expect_feed(browser_page, *titles)
        select_option(browser_page, label, "")
        expect_feed(browser_page, FIRE, MATCH)
    click_button(browser_page, "Sport")
    expect_feed(browser_page, MATCH)
    search_box = browser_page.get_by_label("Search")
    search_box.fill("SIREN")  # a post says "Sirens"
    expect(browser_page.locator("#list")).to_contain_text("Nothing matches these filters.")
    click_button(browser_page, "Incident")
    expect_feed(browser_page, FIRE)
    browser_page.wait_for_url(re.compile("words=SIREN&category=incident%2Csport"))
    browser_page.reload()
    expect_feed(browser_page, FIRE)
    search_box.press("Escape")
    expect_feed(browser_page, FIRE, MATCH)
    expect(search_box).to_have_value("")


def test_search_matches_shared_vectors(browser_page, populated_store, get_page_url):
    vectors = json.loads(SEARCH_VECTORS_PATH.read_bytes())
    titles = {name: f"q{index}" for index, name in enumerate(vectors["documents"])}
    for index, (name, document) in enumerate(vectors["documents"].items()):
        post_ids = [f"{name}-{number}" for number in range(len(document["texts"]))]
        for post_id, text in zip(post_ids, document["texts"], strict=True):
            populated_store.add_post(post_id, text, NOW - (index + 1) * HOUR)
        fields = {"title": titles[name], "post_ids": post_ids, "category": "CATEGORY_GATHERING"}
        populated_store.write_items(make_past_event(f"e-{name}", index + 1, **fields), time=NOW)
    browser_page.goto(get_page_url())
    for vector in vectors["queries"]:
        if not vector["query"].strip():
            continue
        # The rendered value shows that the previous query's results are gone.
        browser_page.evaluate(
            "words => { location.hash = new URLSearchParams({ category: 'gathering', words }) }",
            vector["query"],
        )
        expect(browser_page.get_by_label("Search")).to_have_value(vector["query"])
        if vector["matches"] is None:
            expect(browser_page.locator("#list")).to_contain_text("These filters cannot be used")
        else:
            expect_feed(browser_page, *(titles[n] for n in titles if n in vector["matches"]))


def test_panel_shows_fields_posts_and_children(browser_page, populated_store, get_page_url):
    links = {"url": "https://www.flickr.com/photo.gne?id=1", "image": "https://127.0.0.1/p.svg"}
    location = {"lat": 40.7, "lon": -74, "precision": 150, "located_from_text": True}
    populated_store.add_post("p3", "Fish &amp; chips", NOW - HOUR, **links, **location)
    fields = {
        "evidence": {"reasons": ["30 users."], "reasons_against": ["No shared topic."]},
        "post_ids": ["p3", "p2", "expired"],
        "venue": "4b058717f964a520b67f22e3",
        "place_name": "Mill Street",
        "kind": "missing_person",
        "severity": 61,
    }
    populated_store.write_items(
        make_past_event("wide", 2, **fields),
        make_past_event("child", 2, title="A child", parent_id="wide", users=1),
        time=NOW,
    )
    browser_page.route(
        "**/p.svg", lambda route: route.fulfill(body=GREEN_SVG, content_type="image/svg+xml")
    )
    browser_page.goto(get_page_url() + "#event=wide")
    panel = browser_page.locator("#panel")
    expect(panel.locator(".posts p")).to_have_text(["Fish & chips", "Sirens everywhere"])
    expect(panel.locator(".posts .facts").first).to_have_text(
        re.compile(r"\w{3} \d+ \w{3}, \d\d:\d\d · Located from text, within 150 m")
    )
    expect(panel.locator(".place")).to_have_text("Mill Street")
    for text in ("Missing person", "Severity61", "No shared topic.", "2 of 3 posts", "SmugMug"):
        expect(panel).to_contain_text(text)
    expect(browser_page.locator("#credits")).to_contain_text("OpenStreetMap")
    expect(panel.get_by_role("link", name="Original")).to_have_attribute("href", links["url"])
    panel.locator("img").scroll_into_view_if_needed()
    expect(panel.locator("img")).to_have_js_property("naturalWidth", 256)
    expect(panel.locator(".chart g:has(.above)")).to_contain_text("30 users, 4 expected")
    expect(panel.locator(".chart .outage")).to_have_count(1)
    panel.get_by_role("link", name=re.compile("A child.* 1 user$")).click()
    expect(panel).to_contain_text("Part of a wide event")
    browser_page.evaluate("location.hash = 'event=gone'")
    expect(panel).to_contain_text("Event 'gone' not found")


def test_user_markup_is_rendered_as_text(browser_page, populated_store, get_page_url):
    add_markup_event(populated_store)
    browser_page.goto(get_page_url() + "#event=markup")
    expect(browser_page.locator("#title")).to_have_text(MARKUP)
    expect_feed(browser_page, MARKUP, FIRE, MATCH)
    for selector in (".keywords", ".reasons", ".posts p", ".posts .facts"):
        expect(browser_page.locator(selector)).to_contain_text(MARKUP)
    expect(browser_page.locator("main b, img, .posts a")).to_have_count(0)
    assert browser_page.evaluate("window.ran") is None


def test_past_view_shows_state_at_that_time(browser_page, populated_store, get_page_url):
    later = {"state": "EVENT_STATE_RETRACTED", "update_time": make_timestamp(NOW - HOUR)}
    populated_store.write_items(make_past_event("false", 2, title="False alarm", **later), time=NOW)
    browser_page.goto(get_page_url())
    expect_feed(browser_page, FIRE, MATCH)
    slider = browser_page.get_by_label("Time", exact=True)
    slider.fill(str(NOW - 8 * HOUR + 600))
    expect_feed(browser_page, MATCH)
    expect(browser_page.locator("#notice")).to_have_text("At this time no posts were arriving.")
    slider.fill(str(NOW - 2 * HOUR + 600))
    click_button(browser_page, "Filters")
    select_option(browser_page, "State", "open")
    expect_feed(browser_page, FIRE, "False alarm")
    # The cells are those of the hour that had ended, not of the one with 30 users.
    clock = browser_page.locator("#timeline time").inner_text()[-5:]
    expect(browser_page.locator("#legend")).to_contain_text(f"hour to {clock[:2]}:00")
    click_button(browser_page, "Replay")
    expect(browser_page.locator("#timeline button").last).to_be_disabled()
    expect_feed(browser_page)


def test_past_view_shows_revision_of_that_time(browser_page, populated_store, get_page_url):
    start = NOW - 3 * HOUR
    for minutes, title, users in ((5, "Crowd", 6), (15, "Smoke", 20), (30, "Explosion", 90)):
        fields = {"title": title, "users": users, "state": "EVENT_STATE_OPEN"}
        fields["update_time"] = make_timestamp(start + minutes * MINUTE)
        populated_store.write_items(make_past_event("growing", 3, **fields), time=NOW)
    browser_page.goto(get_page_url() + "#event=growing")
    expect_feed(browser_page, FIRE, "Explosion", MATCH)
    for minutes, title, users in ((10, "Crowd", 6), (25, "Smoke", 20)):
        browser_page.get_by_label("Time", exact=True).fill(str(start + minutes * MINUTE))
        expect_feed(browser_page, title, MATCH)
        expect(browser_page.locator("#title")).to_have_text(title)
        expect(browser_page.locator(".figures dd").first).to_have_text(str(users))


def test_wide_event_is_listed_before_its_children(browser_page, populated_store, get_page_url):
    populated_store.write_items(
        make_past_event("wide", 4, title="Storm"),
        make_past_event("child", 1, title="Fallen tree", parent_id="wide"),
        time=NOW,
    )
    browser_page.goto(get_page_url())
    expect_feed(browser_page, "Storm", "Fallen tree", FIRE, MATCH)
    expect(browser_page.locator("#feed [data-nested] strong")).to_have_text("Fallen tree")
    expect(browser_page.locator("#legend")).to_be_visible()
    browser_page.get_by_role("link", name="Storm").click()
    expect(browser_page.locator("#legend")).to_have_count(0)  # those cells are 3 hours later


def test_area_name_is_readable_on_a_phone(browser_page, base_url):
    browser_page.goto(base_url)
    selector = browser_page.get_by_label("Area", exact=True)
    expect_feed(browser_page, FIRE, MATCH)
    selector.locator("option").first.evaluate("option => { option.text = 'new-york-city' }")
    full_width = selector.bounding_box()["width"]
    for viewport in (PHONE, PHONE_LANDSCAPE):
        browser_page.set_viewport_size(viewport)
        assert selector.bounding_box()["width"] == full_width


def test_wide_event_charts_its_own_users(browser_page, populated_store, get_page_url):
    minutes = {"w1": 0, "w2": 1, "w3": 2, "w4": 29}
    for post_id, minute in minutes.items():
        populated_store.add_post(post_id, time=NOW - 2 * HOUR + minute * MINUTE, user=minute // 2)
    event = make_past_event("wide", 2, post_ids=minutes, evidence={"model": WIDE_MODEL_NAME})
    populated_store.write_items(event, time=NOW)
    browser_page.goto(get_page_url() + "#event=wide")
    expect(browser_page.locator(".chart title")).to_have_text(
        [re.compile(f": {text}$") for text in ("2 users", "1 user", "0 users")]
    )
    expect(browser_page.locator(".chart figcaption")).to_have_text(
        "Bars are users in each 15 minutes."
    )


def test_keyboard_navigation_and_history(browser_page, base_url):
    browser_page.goto(base_url + "#list=collections")
    click_button(browser_page, "Events")
    expect_feed(browser_page, FIRE, MATCH)
    browser_page.locator("#header h1").click()
    browser_page.keyboard.press("Shift+Tab")
    expect(browser_page.locator("#skip")).to_be_focused()
    browser_page.keyboard.press("Enter")
    expect(browser_page.locator("#list")).to_be_focused()
    for key, title in (("j", FIRE), ("j", MATCH), ("k", FIRE)):
        browser_page.keyboard.press(key)
        expect(browser_page.locator("#title")).to_have_text(title)
    expect(browser_page.locator("#title")).to_be_focused()
    browser_page.keyboard.press("Escape")
    expect(browser_page.get_by_role("link", name=FIRE)).to_be_focused()
    browser_page.wait_for_url(base_url + "#")
    browser_page.go_back()
    assert browser_page.url == "about:blank"  # and not the closed event


def test_timeline_counts_beyond_first_page(browser_page, populated_store, get_page_url):
    events = (make_past_event(f"old-{index}", 21 + index % 9) for index in range(110))
    populated_store.write_items(*events, time=NOW)
    browser_page.goto(get_page_url())
    expect(browser_page.locator("#list-count")).to_have_text("100 of 112 events")
    counts = browser_page.locator(".track g").evaluate_all("all => all.map(g => +g.dataset.count)")
    assert sum(counts) == 112
    click_button(browser_page, "Show more")
    expect(browser_page.locator("#feed li")).to_have_count(112)


def test_collections_filter_by_type_and_place(browser_page, populated_store, base_url):
    fields = {"title": "Talks", "types": ["Conference"], "places": ["Hall"]}
    populated_store.write_items(make_collection("talks", ["p2"], NOW - HOUR, **fields), time=NOW)
    browser_page.goto(base_url + "#list=collections")
    for label, text in (("Type", "conference"), ("Place", "Hall"), ("Search", "conference")):
        expect_feed(browser_page, "Talks", "Smoke and sirens")
        browser_page.get_by_label(label, exact=True).fill(text)
        expect_feed(browser_page, "Talks")
        click_button(browser_page, "Clear filters")
    browser_page.get_by_role("link", name="Smoke and sirens").click()
    browser_page.locator("#panel").get_by_role("link", name=FIRE).click()
    expect(browser_page.locator("#title")).to_have_text(FIRE)
    browser_page.go_back()
    expect(browser_page.locator("#title")).to_have_text("Smoke and sirens")


def test_empty_report_shows_no_data_status(browser_page, sqlite_store, tmp_path):
    write_report(tmp_path / "report.html", sqlite_store.engine, NYC)
    browser_page.goto((tmp_path / "report.html").as_uri())
    expect(browser_page.locator("#list")).to_contain_text("No events so far.")
    expect(browser_page.locator("#status")).to_have_text("No data")
