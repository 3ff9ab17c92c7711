import csv
import gzip
import io
import json
import random
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hubbub.authorless import is_authorless
from hubbub.errors import InputError
from hubbub.services.collector.files import sorting
from hubbub.services.collector.files.reader import ReadOptions, read_posts
from hubbub.times import DAY, format_rfc3339

START = 1_710_331_200  # 2024-03-13T12:00Z
POSTS = [
    {
        "id": f"p{n:02}",
        "user": f"u{n % 7}",
        "time": format_rfc3339(START + n // 2 * 1000),
        "lat": round(40.75 + n / 1000, 3),
        "lon": -73.99,
        "text": f'café, "{n}"',
    }
    for n in range(40)
]


def format_csv(posts, header=None, **dialect):
    output = io.StringIO()
    csv.writer(output, **dialect).writerows([header or posts[0], *(p.values() for p in posts)])
    return output.getvalue()


def format_json_lines(posts):
    return "".join(json.dumps(post) + "\n" for post in posts)


def transform_posts(**fields):
    """Return `POSTS` with each of `fields` recomputed by its function, or removed if None."""
    return [
        {k: v for k, v in post.items() if k not in fields}
        | {name: make_value(post) for name, make_value in fields.items() if make_value}
        for post in POSTS
    ]


def load_contents(*contents, **options):
    with tempfile.TemporaryDirectory() as directory:
        for index, content in enumerate(contents):
            data = content.encode() if isinstance(content, str) else content
            Path(directory, f"{index}.csv").write_bytes(data)
        with read_posts([directory], ReadOptions(pseudonym_key=b"key", **options)) as posts:
            return posts.to_frame(), posts.summary


@pytest.fixture(scope="module")
def expected_posts():
    return load_contents(format_csv(POSTS))[0]


def format_parquet(posts):
    table = pl.DataFrame(posts).with_columns(pl.col("time").str.to_datetime(time_zone="UTC"))
    table.write_parquet(output := io.BytesIO())
    return output.getvalue()


def make_geojson_feature(post):
    properties = {k: v for k, v in post.items() if k not in ("lat", "lon")}
    point = {"type": "Point", "coordinates": [post["lon"], post["lat"]]}
    return {"type": "Feature", "geometry": point, "properties": properties}


def make_decimal_comma_getter(name):
    return lambda post: str(post[name]).replace(".", ",")


FILE_FORMATS = {
    "tsv": format_csv(POSTS, delimiter="\t"),
    "european": "\ufeff"
    + format_csv(
        transform_posts(lat=make_decimal_comma_getter("lat"), lon=make_decimal_comma_getter("lon")),
        delimiter=";",
    ),
    "aliases": format_csv(
        POSTS, ["Post ID", "User ID", "created_at", "Latitude (°)", "lng", "Caption"]
    ),
    "gzip": gzip.compress(format_json_lines(POSTS).encode()),
    "json": json.dumps({"data": POSTS}),
    "geojson": json.dumps(
        {"type": "FeatureCollection", "features": list(map(make_geojson_feature, POSTS))}
    ),
    "parquet": format_parquet(POSTS),
    "nested": format_json_lines(
        transform_posts(
            user=lambda p: {"id": p["user"], "name": "Ann"},
            location=lambda p: {"latitude": p["lat"], "longitude": p["lon"]},
            lat=None,
            lon=None,
        )
    ),
    "elasticsearch": json.dumps({"took": 3, "hits": {"hits": [{"_source": p} for p in POSTS]}}),
    "date and time": format_csv(
        transform_posts(date=lambda p: p["time"][:10], time=lambda p: p["time"][11:19])
    ),
    "wkt": format_csv(
        transform_posts(geom=lambda p: f"POINT ({p['lon']} {p['lat']})", lat=None, lon=None)
    ),
    "latlon": format_csv(
        transform_posts(latlng=lambda p: f"({p['lat']}, {p['lon']})", lat=None, lon=None)
    ),
    "hemispheres": format_csv(
        transform_posts(lat=lambda p: f"{p['lat']}° N", lon=lambda p: "W 73.99")
    ),
    "database nulls": format_csv(transform_posts(venue=lambda p: "NULL", url=lambda p: "\\N")),
}


@pytest.mark.parametrize("file_format", FILE_FORMATS)
def test_all_formats_produce_identical_posts(file_format, expected_posts):
    posts, summary = load_contents(FILE_FORMATS[file_format])
    assert posts.rows() == expected_posts.rows()
    assert not summary.rejected


def test_fields_are_preserved_and_authors_are_pseudonymised(expected_posts):
    row = expected_posts.select("id", "time", "lat", "lon", "precision", "text").row(3)
    assert row == ("p03", START + 1000, 40.753, -73.99, 0, 'café, "3"')
    assert (expected_posts["user"].dtype, expected_posts["user"].n_unique()) == (pl.Int64, 7)


def test_sexagesimal_coordinates_are_parsed():
    posts, _ = load_contents("user,time,lat,lon\nann,1710331200,33°51′36″S,151° 12.6' e\n")
    assert posts.select("lat", "lon").row(0) == pytest.approx((-33.86, 151.21))


def test_columns_option_overrides_aliases(expected_posts):
    rows = transform_posts(
        where=lambda p: [p["lon"], p["lat"]], who=lambda p: p["user"], lat=None, lon=None
    )
    rows = [post | {"user": "the same for all"} for post in rows]
    posts, _ = load_contents(format_json_lines(rows), columns={"user": "WHO", "lonlat": "where"})
    assert posts.equals(expected_posts)


def test_reads_directory_tree_and_standard_input(expected_posts, tmp_path, monkeypatch):
    (tmp_path / "day=1").mkdir()
    (tmp_path / "day=1" / "a.parquet").write_bytes(format_parquet(POSTS[:15]))
    (tmp_path / "b.jsonl.gz").write_bytes(gzip.compress(format_json_lines(POSTS[10:30]).encode()))
    (tmp_path / "quiet-hour.csv").touch()
    for ignored_name in ("README.md", "._b.csv", "_SUCCESS"):
        (tmp_path / ignored_name).write_bytes(b"\xff")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(format_csv(POSTS[30:]).encode())))
    with read_posts([tmp_path, "-"], ReadOptions(pseudonym_key=b"key")) as posts:
        assert posts.to_frame().equals(expected_posts)
        assert posts.summary.rejected == {"repeat": 5}


INVALID_FIELDS = [
    {"time": "2099-01-01T00:00:00Z"},
    {"time": "1970-01-01T00:00:00Z"},
    {"time": format_rfc3339(START - 400 * DAY)},
    {"time": format_rfc3339(START + 90 * DAY)},
    {"time": "n/a"},
    {"lat": 0, "lon": 0},
    {"lat": 999},
    {"lon": ""},
    {"user": ""},
]


@settings(max_examples=15)
@given(
    st.lists(st.sampled_from(POSTS), max_size=50),
    st.lists(st.sampled_from(INVALID_FIELDS), max_size=3),
    st.integers(0, 99),
    st.sampled_from([format_csv, format_json_lines]),
    st.sampled_from([600, 2**30]),
)
def test_result_is_invariant_to_order_duplicates_invalid_rows_and_spilling(
    expected_posts, duplicates, invalid, seed, file_format, buffer_bytes
):
    rows = [*POSTS, *duplicates, *(POSTS[0] | {"id": f"w{n}"} | w for n, w in enumerate(invalid))]
    random.Random(seed).shuffle(rows)
    with patch.multiple(sorting, MAX_BUFFER_BYTES=buffer_bytes, SAMPLE_STRIDE=7):
        posts, summary = load_contents(file_format(rows[:20]), file_format(rows[20:]))
    assert posts.equals(expected_posts)
    assert (summary.row_count, summary.rejected["repeat"]) == (len(rows), len(duplicates))


def test_rejects_file_has_reasons_and_omits_authors(tmp_path):
    invalid_fields = [{"time": "=1+1"}, {"lat": "north"}, {"user": ""}, {"lat": 51.5}, {}]
    rows = [*POSTS, *(POSTS[0] | change for change in invalid_fields)]
    rejects_path, box = tmp_path / "rejects.csv", (40, -75, 41, -73)
    _, summary = load_contents(format_csv(rows) + ",,,,,\n\n", rejects=rejects_path, bbox=box)
    rejects = pl.read_csv(rejects_path, infer_schema=False)
    assert rejects.select("row", "reason").rows() == [
        ("42", "unreadable time"),
        ("43", "unreadable coordinates"),
        ("44", "no user"),
        ("45", "outside the area"),
        ("46", "repeat"),
    ]
    assert rejects["time"][0] == "'=1+1"
    assert "u0" not in rejects.drop("file").write_csv()
    assert summary.format_summary().startswith(
        "Read 45 rows: kept 40 posts, 2024-03-13T12:00:00Z to"
    )


def test_rejects_file_cannot_overwrite_input(tmp_path):
    (path := tmp_path / "posts.csv").write_text(text := format_json_lines(POSTS))
    with pytest.raises(InputError, match="would overwrite"):
        read_posts([tmp_path], ReadOptions(rejects=path)).__enter__()
    assert path.read_text() == text


@pytest.mark.parametrize("id_column", ["service_request_id", "unrelated"])
def test_each_row_of_open311_feed_is_one_reporter(id_column, expected_posts):
    rows = transform_posts(user=None, service_name=lambda p: "Pothole")
    header = [id_column, "requested_datetime", "lat", "long", "description", "service_name"]
    posts, summary = load_contents(format_csv([*rows, rows[0]], header))
    assert posts["user"].n_unique() == posts.height == len(POSTS)
    assert is_authorless(posts["user"]).all()
    assert not is_authorless(expected_posts["user"]).any()
    assert set(posts["title"]) == {"Pothole"}
    assert "each row counts as one reporter" in summary.format_summary()


def test_type_column_is_no_title_beside_an_author(expected_posts):
    posts, _ = load_contents(format_csv(transform_posts(type=lambda p: "photo")))
    assert posts.equals(expected_posts)


def test_boston_requests_load_with_only_a_timezone(research_data):
    options = ReadOptions(timezone="America/New_York")
    with read_posts([research_data / "boston-311-2015" / "posts.csv.gz"], options) as posts:
        frame = posts.to_frame()
    assert frame.select("id", "title").row(0) == ("101001399360", "Building Inspection Request")
    assert format_rfc3339(frame["time"][0]) == "2015-06-01T04:28:00Z"
    assert frame["user"].n_unique() == frame.height == 46_176


def test_missing_or_rounded_ids_are_derived_from_content():
    absent, _ = load_contents(format_csv(transform_posts(id=None)))
    rounded, _ = load_contents(format_csv(transform_posts(id=lambda p: "1.2497E+18")))
    assert absent.equals(rounded)
    assert absent["id"].n_unique() == len(POSTS)
    assert absent["id"][0] == "p1146890815226013046"  # tombstones need stable ids


def test_naive_times_use_timezone_option_or_warn_about_utc(expected_posts):
    local = format_csv(transform_posts(time=lambda p: p["time"][:-1]))
    assert "UTC was assumed; --timezone" in load_contents(local)[1].format_summary()
    posts, summary = load_contents(local, timezone="America/New_York")
    assert (posts["time"] - expected_posts["time"]).unique().to_list() == [4 * 3600]
    assert not summary.warnings
    assert load_contents(local.replace("time", "Time (UTC)"), timezone="America/New_York")[
        0
    ].equals(expected_posts)


def test_date_order_is_inferred_across_files():
    ambiguous, unambiguous = (
        format_csv([POSTS[0] | {"time": f"{day}/04/2024 10:00"}]) for day in ("01", "13")
    )
    for posts, _ in (
        load_contents(ambiguous, "", unambiguous),
        load_contents(ambiguous, date_order="day-first"),
    ):
        assert format_rfc3339(posts["time"][0]) == "2024-04-01T10:00:00Z"


def format_csv_with_location(lat, lon):
    return format_csv(transform_posts(lat=lambda p: lat, lon=lambda p: lon))


def format_csv_with_times(make_value):
    return format_csv(transform_posts(time=make_value))


ERROR_CASES = {
    "no column": (
        format_csv(transform_posts(time=None)),
        {},
        "no time column among 'id', .* --column time=",
    ),
    "no such column": (format_csv(POSTS), {"columns": {"text": "said"}}, "no 'said' column among"),
    "no header": (format_csv(POSTS).split("\n", 1)[1], {}, "no time column among 'p00'"),
    "no rows": ("user,time,lat,lon\n", {}, "no rows to read"),
    "encoding": (
        format_csv(POSTS).encode("cp1252"),
        {"encoding": "utf8"},
        "not UTF-8 text; .* --encoding",
    ),
    "unreadable": (
        format_csv_with_times(lambda p: "noon"),
        {},
        r"\(40 unreadable time\), such as row 2: time 'noon",
    ),
    "day or month": (
        format_csv_with_times(lambda p: "01/02/2024 10:00"),
        {},
        "day/month or .* --date-order",
    ),
    "dates alone": (format_csv_with_times(lambda p: "2024-03-13"), {}, "have no time of day"),
    "midnight times": (
        format_csv_with_times(lambda p: f"2024-03-1{p['user'][1]} 00:00:00"),
        {},
        "no time of day",
    ),
    "rounded times": (
        format_csv_with_times(lambda p: "1.71033E+12"),
        {},
        "rounded 'time' .* the times are lost",
    ),
    "rounded users": (
        format_csv(transform_posts(user=lambda p: "1,2E+17")),
        {},
        "cannot be distinguished",
    ),
    "swapped New York": (
        format_csv_with_location(-73.99, 40.75),
        {},
        "look swapped: .* in Antarctica",
    ),
    "swapped Hefei": (
        format_csv_with_location(117.3, 31.9),
        {},
        "look swapped: 40 rows are in range only",
    ),
    "swapped Rome": (
        format_csv_with_location(12.5, 41.9),
        {"timezone": "Europe/Rome"},
        "swapped: .* far from Europe",
    ),
    "swapped in a box": (
        format_csv_with_location(12.5, 41.9),
        {"bbox": (41, 12, 42, 13)},
        "look swapped",
    ),
    "outside bbox": (format_csv(POSTS), {"bbox": (41, 12, 42, 13)}, r"\(40 outside the area\)"),
    "projected": (format_csv_with_location(4512000, 585000), {}, "40 coordinates out of range"),
    "ambiguous pair": (
        format_json_lines(transform_posts(coordinates=lambda p: [1, 2], lat=None, lon=None)),
        {},
        "ambiguous; pass --column latlon=coordinates or --column lonlat=coordinates",
    ),
}


@pytest.mark.parametrize("case", ERROR_CASES)
def test_invalid_or_ambiguous_input_raises_with_cause(case):
    content, options, cause = ERROR_CASES[case]
    with pytest.raises(InputError, match=cause):
        load_contents(content, **options)


def test_possible_coordinate_swap_produces_warning():
    assert (
        "longitude 51.5: the coordinates may be swapped"
        in load_contents(format_csv_with_location(-0.1, 51.5))[1].format_summary()
    )
    for location in ((51.5, -0.1), (2.0, 45.3), (55.8, 37.6), (19.1, 72.9)):
        assert not load_contents(format_csv_with_location(*location))[1].warnings


def test_mostly_rejected_file_raises_among_valid_files():
    with pytest.raises(InputError, match=r"2\.csv: 40 of 40 rows were rejected"):
        load_contents(format_csv(POSTS), format_csv(POSTS), format_csv_with_times(lambda p: "noon"))


def test_extent_excludes_outlier(tmp_path):
    (path := tmp_path / "posts").write_text(
        format_json_lines([*POSTS, POSTS[0] | {"id": 1, "lat": 10}])
    )
    with read_posts([path]) as posts:
        assert posts.compute_extent() == pytest.approx((40.75, -73.99, 40.79, -73.99), abs=0.003)


@pytest.mark.parametrize(
    ("stream", "zone", "accepted_count", "rejected", "first_time"),
    [
        ("nyc-checkins-2012", "America/New_York", 147_480, {"repeat": 458}, "2012-04-03T18:00:00Z"),
        (
            "hefei-weibo-2022",
            "Asia/Shanghai",
            25_958,
            {"repeat": 17, "no coordinates": 3},
            "2022-09-25T16:00:06Z",
        ),
        ("dutch-tweets-2015", "Europe/Amsterdam", 41_216, {}, "2015-03-24T23:00:01Z"),
    ],
)
def test_real_datasets_load_without_column_options(
    research_data, stream, zone, accepted_count, rejected, first_time
):
    with read_posts(
        [path := research_data / stream / "posts.csv"], ReadOptions(timezone=zone)
    ) as posts:
        summary, frame = posts.summary, posts.to_frame()
    assert (summary.accepted_count, summary.rejected, summary.warnings) == (
        accepted_count,
        rejected,
        [],
    )
    assert format_rfc3339(summary.first_time) == first_time
    with path.open(newline="", encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["lat"]]
    assert frame["user"].n_unique() == len({row.get("user") or row["userid"] for row in rows})
    assert set(frame["lat"]) <= {float(row["lat"]) for row in rows}
