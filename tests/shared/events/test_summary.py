import re

import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from hubbub.authorless import AUTHORLESS_USER_LIMIT
from hubbub.events.footprint import get_footprint_distance
from hubbub.events.posts import Post
from hubbub.events.states import OPEN, RETRACTED
from hubbub.events.summary import WITHDRAWN_TITLE, rebuild_event, summarize_posts, weight_by_users
from hubbub.times import MINUTE
from hubbub.v1.events_pb2 import CATEGORY_SPORT, Event

FIRE = ["Warehouse roof is burning", "smoke from the warehouse roof", "fire!", "flames everywhere"]


def create_posts(captions, venue="", interval=MINUTE, lon=-74.0):
    return [
        Post(1000 + index * interval, f"p{index}", index, 40.7, lon, venue, caption, "feed")
        for index, caption in enumerate(captions)
    ]


def create_event(posts, words="", event=None, **options):
    event = event or Event(state=OPEN, expected_users=0.5)
    summarize_posts(event, posts, weight_by_users(words.split(), posts), **options)
    return event


@pytest.mark.parametrize(
    ("captions", "words", "venue", "expected_title"),
    [
        (FIRE, "warehouse", "Pier 9", "Fire: Warehouse roof at Pier 9"),
        (["big fire", "a big fire", "smoke"], "fire", "", "Big fire near 40.700, -74.000"),
        (["Stroomstoring in Noord-Holland", "stroomstoring in Noord-Holland, ook in Haarlem",
          "stroomuitval in Haarlem, Noord-Holland"], "haarlem", "",
         "Outage: Stroomstoring in Noord-Holland"),
        (["stroomstoring"] * 7 + ["stroomstoring centrale", "centrale"], "centrale stroomstoring",
         "Mediapark", "Outage: Stroomstoring at Mediapark"),
        (["fire at Main and 12th", "fire trucks, Main @ 12th"], "", "",
         "Fire near Main"),
        (["Stroomstoring in Hilversum", "Hilversum: stroomstoring"], "hilversum stroomstoring", "",
         "Outage: Stroomstoring near Hilversum"),
        (["Met @ann bij #TEDxAms15.", "congres #tedxams15", "lezing #tedxams15 @ De Bazel",
          "#tedxams15 @ De Bazel"], "tedxams15", "", "Conference: TEDxAms15 at De Bazel"),
        (["弘阳广场着火了", "弘阳广场好大的浓烟"], "弘阳 广场", "",
         "Fire: 弘阳广场 near 40.700, -74.000"),
        ([""] * 4, "", "Rogers Arena", "Crowd at Rogers Arena"),
        ([""] * 4, "", "4b058804f964a520", "Crowd near 40.700, -74.000"),
    ],
)  # fmt: skip
def test_title_says_what_and_where(captions, words, venue, expected_title):
    assert create_event(create_posts(captions, venue), words).title == expected_title


def test_gazetteer_names_and_categorises_an_event_without_text():
    def name_location(event):
        event.place_name, event.place_type = "BC Place", "stadium"

    event = create_event(create_posts([""] * 5), name_location=name_location)
    assert (event.title, event.category) == ("Crowd at BC Place", CATEGORY_SPORT)


def test_gazetteer_name_overrides_a_venue_that_is_one_of_its_streets():
    event = Event(place_name="Main Street at Hastings Street")
    posts = create_posts(["fire at Main and Hastings", "fire, Main @ Hastings"])
    assert create_event(posts, event=event).title == "Fire near Main Street at Hastings Street"


def test_rows_with_no_author_are_reports_and_no_crowd():
    posts = create_posts(["Trash on Vacant Lot"] * 8, interval=60 * MINUTE)
    posts = [post._replace(user=AUTHORLESS_USER_LIMIT - 1 - post.user) for post in posts]
    event = create_event(posts, "trash")
    assert event.title == "Reports: Trash on Vacant Lot near 40.700, -74.000"
    assert event.evidence.reasons[0] == "8 reports arrived in 7.0 hours, where 0.5 is usual."


def test_a_topic_that_is_kept_stays_among_the_keywords():
    posts = create_posts(["queue at the exit"] * 4)
    event = create_event(posts, event=create_event(posts, "queue"))
    assert "queue" in event.keywords


def test_title_is_stable_while_keyword_ranks_and_the_centre_change():
    posts = create_posts(["warehouse burning", "chimney burning"] * 20)
    event, titles = Event(), set()
    for count in range(4, 41):
        words = "warehouse chimney" if count % 2 else "chimney warehouse"
        titles.add(create_event(posts[:count], words, event).title)
    crowd = Event()
    for lon in (-74.0, -74.002):
        titles.add(create_event(create_posts([""] * 4, lon=lon), event=crowd).title)
    assert titles == {"Fire: Warehouse burning near 40.700, -74.000", "Crowd near 40.700, -74.000"}


def test_wide_event_title_keeps_the_spelling_of_its_place():
    posts = create_posts(["potholes in Noord-Holland"] * 2 + ["potholes in Noord Holland"] * 9)
    event = Event(evidence={"model": "wide"})
    titles = {create_event(posts[:count], "potholes", event).title for count in (2, 11)}
    assert titles == {"Surge: Potholes in Noord-Holland"}


def test_severity_rises_with_size_growth_and_kind():
    def get_severity(caption, user_count, interval=MINUTE):
        return create_event(create_posts([caption] * user_count, interval=interval)).severity

    assert get_severity("fire", 10) < get_severity("fire", 100)
    assert get_severity("fire", 10, 20 * MINUTE) < get_severity("fire", 10)
    assert get_severity("concert", 50) < get_severity("protest", 50) < get_severity("fire", 50)
    assert get_severity("explosion", 2000, 1) == 100


def test_usual_crowd_is_recurring_but_an_incident_there_is_not():
    crowd, fire = (
        create_event(create_posts([caption] * 20), event=Event(evidence={"prior_crowd_days": 9}))
        for caption in ("", "fire")
    )
    assert crowd.recurring and not fire.recurring
    assert crowd.severity < create_event(create_posts([""] * 20)).severity
    assert "This location had a crowd on 9 recent days." in crowd.evidence.reasons_against


def test_event_on_the_antimeridian_is_placed_there():
    posts = [
        post._replace(lon=(179.9995, -179.9995)[post.user % 2]) for post in create_posts(FIRE * 2)
    ]
    event = create_event(posts)
    assert abs(event.lon) == pytest.approx(180)
    assert all(179.99 < abs(vertex.lon) <= 180 for vertex in event.footprint)
    assert get_footprint_distance(event, (40.7001, 180)) == 0


def test_rebuild_drops_words_that_one_user_remains_to_have_written():
    posts = create_posts(FIRE)
    event = create_event(posts, "warehouse roof")
    rebuild_event(event, posts[1:])
    assert (event.users, event.state, event.kind) == (3, OPEN, "fire")
    assert b"arehouse" not in event.SerializeToString()
    rebuild_event(event, posts[:1])
    assert (event.title, event.state) == (WITHDRAWN_TITLE, RETRACTED)
    remaining_fields = {field.name for field, _ in event.ListFields()}
    assert remaining_fields == {"state", "title", "category", "start_time", "end_time"}


captions = st.text(max_size=20) | st.lists(
    st.sampled_from(["fire", "at", "Pier", "#Nine", "@", "着火", "了", "ß", "ﬁ", "’s", "."])
).map(" ".join)
post_rows = st.tuples(
    st.integers(0, 20_000), st.integers(0, 6), st.floats(40, 40.01), st.floats(5, 5.01), captions
)


@given(st.lists(post_rows, min_size=1, max_size=15))
def test_fields_agree_with_posts(rows):
    posts = sorted(
        Post(time, str(index), user, lat, lon, "", caption)
        for index, (time, user, lat, lon, caption) in enumerate(rows)
    )
    event = create_event(posts, " ".join(word for post in posts for word in post.distinct_words))
    assert event.title.strip() and 1 <= event.severity <= 100
    assert event.users == len({post.user for post in posts})
    users, minutes, expected = map(float, re.findall(r"[\d.]*\d", event.evidence.reasons[0]))
    assert (users, expected) == (event.users, event.expected_users)
    assert abs(minutes * MINUTE - (posts[-1].time - posts[0].time)) <= MINUTE
    ring = shapely.LinearRing([(vertex.lon, vertex.lat) for vertex in event.footprint])
    assert ring.is_ccw
    assert all(get_footprint_distance(event, (post.lat, post.lon)) < 0.01 for post in posts)
