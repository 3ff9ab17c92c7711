"""Sample data for the web tests, and a server for it."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import numpy as np

from hubbub.cells import ROW_STRIDE
from hubbub.serving.listeners import bound_addresses
from hubbub.store import activity
from hubbub.times import HOUR
from tests.services.query.samples import make_collection, make_event, make_timestamp
from tests.services.query.serving import run_server_thread

NOW = int(time.time()) // HOUR * HOUR + HOUR
CELL = 7 * ROW_STRIDE + 5
MARKUP = '</script><!--<img src=x onerror="window.ran=1"><b>bold</b> $script & =1+1'
FIRE, MATCH = "Fire at the mill", "Herons match"
READ_TOKEN, WRITE_TOKEN = "r" * 16, "w" * 16
TOKENS = {"read_tokens": [READ_TOKEN], "write_tokens": [WRITE_TOKEN]}


def put_hour(store, hours_ago, state="watching", users=4):
    """Store the activity of the hour that starts `hours_ago` hours before `NOW`."""
    start, mean = NOW - hours_ago * HOUR, np.nan if state == "warming_up" else 4.0
    arrays = map(np.array, ([CELL], [users], [mean], [mean + 1]))
    with store.engine.begin() as db:
        activity.upsert_hour(
            db, "nyc", activity.HourlyActivity(start, start + HOUR, state, 1, 30, *arrays)
        )


def make_past_event(event_id, hours_ago, **fields):
    start = NOW - hours_ago * HOUR
    defaults = {
        "cells": [CELL],
        "detect_time": make_timestamp(start + 300),
        "state": "EVENT_STATE_ENDED",
    }
    return make_event(event_id, start, 1800, **defaults | fields)


def populate_store(store):
    for hours_ago in range(1, 31):
        state = "outage" if hours_ago == 9 else "watching"
        put_hour(store, hours_ago, state, users=30 if hours_ago == 2 else 4)
    store.add_post(
        "p1", "Smoke over the mill", NOW - 2 * HOUR, url="https://127.0.0.1/p1", lat=40.7, lon=-74
    )
    store.add_post("p2", "Sirens everywhere", NOW - 2 * HOUR)
    evidence = {"reasons": ["30 users where 4 were expected."]}
    fire = {"title": FIRE, "category": "CATEGORY_INCIDENT", "probability": 0.95}
    match = {"title": MATCH, "category": "CATEGORY_SPORT", "probability": 0.6}

    store.write_items(
        make_past_event(
            "fire", 2, **fire, post_ids=["p1", "p2"], evidence=evidence, lat=40.5, lon=-74
        ),
        make_past_event("match", 20, **match, lat=40.9, lon=-73.2),
        make_past_event(
            "rush", 5, title="Rush hour", state="EVENT_STATE_REJECTED", probability=0.1
        ),
        make_collection("smoke", ["p1", "p2"], NOW - 2 * HOUR, title="Smoke and sirens", users=2),
        time=NOW,
    )
    store.set_classified_time(NOW)
    return store


def add_markup_event(store):
    """Store an event with markup in every user-supplied text field."""
    links = dict.fromkeys(("url", "image"), "javascript:window.ran=1")
    store.add_post("m1", MARKUP, NOW - HOUR, venue=MARKUP, title=MARKUP, **links)
    text_fields = {"title": MARKUP, "venue": MARKUP, "keywords": [MARKUP], "post_ids": ["m1"]}
    store.write_items(
        make_past_event("markup", 1, **text_fields, evidence={"reasons": [MARKUP]}), time=NOW
    )


@contextmanager
def serve_site(store, **settings):
    """Run the server, and yield the page's URL."""
    with ThreadPoolExecutor(1) as executor, ExitStack() as service:
        service.enter_context(run_server_thread(store.engine, **settings))
        try:
            yield f"http://{bound_addresses['query_http']}/"
        finally:
            executor.submit(service.close).result()  # Playwright occupies this thread's event loop
