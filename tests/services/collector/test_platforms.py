import json

import pytest

from hubbub.services.collector.files.reader import ReadOptions, read_posts
from hubbub.times import format_rfc3339


def load_file(path, **options):
    with read_posts([path], ReadOptions(**options)) as posts:
        return posts.to_frame(), posts.summary


def load_json_lines(tmp_path, *values):
    (path := tmp_path / "replies").write_text("\n".join(map(json.dumps, values)))
    return load_file(path)


def test_parses_real_twitter_v1_sample(research_data):
    posts, summary = load_file(path := research_data / "formats" / "twitter_v1.jsonl")
    tweets = [json.loads(line) for line in path.read_text().splitlines() if line.strip()]
    points = {t["id_str"]: t["coordinates"]["coordinates"] for t in tweets if t["coordinates"]}
    exact = posts.filter(precision=0).select("id", "lon", "lat")
    assert {id: location for id, *location in exact.rows()} == points
    assert (len(points), posts.height, summary.rejected) == (13, 15, {"not geotagged": 20})
    assert format_rfc3339(summary.first_time) == "2015-02-15T17:19:41Z"


def test_parses_real_twitter_v2_sample(research_data):
    posts, summary = load_file(research_data / "formats" / "twitter_v2.jsonl")
    assert format_rfc3339(summary.first_time) == "2020-04-13T14:14:01Z"
    assert posts["id"][0] == "1249702384659554308"
    assert (posts["precision"] > 1000).to_list() == [False, True]


def test_parses_real_instagram_sample_without_author_id(research_data):
    posts, _ = load_file(path := research_data / "formats" / "instagram_media_search.json")
    media = {item["id"]: item for item in json.loads(path.read_text())["data"]}
    assert posts.height == len(media) == 8
    for id, time, lat in posts.select("id", "time", "lat").rows():
        assert (time, lat) == (int(media[id]["created_time"]), media[id]["location"]["latitude"])


def test_parses_real_mediaeval_sample(research_data):
    posts, _ = load_file(research_data / "reseed-slice" / "photos.xml", require_location=False)
    assert (posts.height, posts["user"].n_unique()) == (1799, 9)
    assert posts.filter(id="2822342595")["tags"][0].startswith("Human,Race,Rome")


def test_twitter_place_sets_precision_and_only_poi_sets_venue(tmp_path):
    places = [
        {"id": "a", "place_type": "city", "name": "Town", "geo": {"bbox": [-0.1, -0.1, 0.3, 0.1]}},
        {"id": "b", "place_type": "city", "name": "Dot", "geo": {"bbox": [5, 52, 5, 52]}},
        {"id": "c", "place_type": "poi", "name": "Hall", "geo": {"bbox": [5, 52, 5, 52]}},
    ]
    tweet = {"author_id": "7", "text": "a &amp; b", "created_at": "2024-03-13T12:00:00.000Z"}
    tweets = [
        tweet | {"id": twitter_place["id"], "geo": {"place_id": twitter_place["id"]}}
        for twitter_place in places
    ]
    posts, summary = load_json_lines(
        tmp_path, {"data": tweets, "includes": {"places": places}}, {"meta": {"result_count": 0}}
    )
    assert posts["precision"].to_list() == [pytest.approx(0.05**0.5 * 111_195, abs=1), 5000, 0]
    assert posts.select("venue", "text").rows() == [("", "a & b")] * 2 + [("Hall", "a & b")]
    assert summary.row_count == 3


def test_author_id_is_removed_and_users_are_distinct_per_platform(tmp_path):
    photo = {"id": "1", "owner": "4242", "dateupload": "1710331200", "tags": "a b"}
    photo |= {"latitude": "52.1", "longitude": "5.1", "accuracy": "16"}
    coarse, not_geotagged = (
        photo | {"id": "2", "accuracy": 11},
        photo | {"latitude": 0, "longitude": 0},
    )
    media = {"id": "3_4242", "user": {"id": "4242"}, "created_time": "1710331201", "images": {}}
    media["location"] = {"latitude": 52.1, "longitude": 5.1}
    posts, summary = load_json_lines(
        tmp_path,
        {"photos": {"photo": [photo, coarse, not_geotagged]}},
        media,
        {"photos": {"photo": [1]}},
    )
    assert posts.select("id", "precision", "tags").rows() == [
        ("1", 0, "a,b"),
        ("2", 5000, "a,b"),
        ("3", 0, ""),
    ]
    assert posts["user"].n_unique() == 2
    assert "4242" not in posts.drop("user").write_csv()
    assert summary.rejected == {"not geotagged": 1, "malformed platform reply": 1}


@pytest.mark.parametrize("noun", ["tweet", "post"])
def test_x_fields_are_read_under_either_name(tmp_path, noun):
    tweet = {
        "id": "1",
        "author_id": "2",
        "created_at": "2024-05-06T12:00:00Z",
        "text": "short",
        f"note_{noun}": {"text": "short and long"},
        f"edit_history_{noun}_ids": ["1"],
    }
    point = {"coordinates": {"type": "Point", "coordinates": [-73.98, 40.75]}}
    posts, summary = load_json_lines(tmp_path, {"data": tweet | {"geo": point}}, {"data": tweet})
    assert posts["text"].to_list() == ["short and long"]
    assert summary.rejected == {"not geotagged": 1}
