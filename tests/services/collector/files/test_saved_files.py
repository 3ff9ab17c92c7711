"""Files as pandas, GeoPandas, openpyxl and LibreOffice write them, and as portals export them."""

import bz2
import gzip
import io
import json
import lzma
import shutil
import subprocess
import tarfile
import zipfile

import geopandas
import openpyxl
import pandas as pd
import polars as pl
import pytest
import shapely
from backports import zstd

from hubbub.errors import InputError
from hubbub.services.collector.files.reader import ReadOptions, read_posts

ZONE = "America/New_York"
ROW_COUNT = 48
# Local times every 90 minutes, including midnight, on dates that must be month-first.
TABLE = pd.DataFrame(
    {
        "id": range(100, 100 + ROW_COUNT),
        "user": [f"u{n % 7}" for n in range(ROW_COUNT)],
        "time": pd.date_range("2024-05-12", periods=ROW_COUNT, freq="90min"),
        "lat": [round(40.75 + n / 1000, 3) for n in range(ROW_COUNT)],
        "lon": -73.98,
        "text": [f"café “{n}” at the park" for n in range(ROW_COUNT)],
    }
)
AWARE_TIMES = TABLE["time"].dt.tz_localize(ZONE)
UTC_TIMES = AWARE_TIMES.dt.tz_convert("UTC").dt.tz_localize(None)
EXPECTED_ROWS = [
    (str(row.id), int(time.timestamp()), pytest.approx((row.lat, row.lon), abs=1e-7), row.text)
    for row, time in zip(TABLE.itertuples(), AWARE_TIMES, strict=True)
]
CSV_BYTES = TABLE.to_csv(index=False).encode()


def load_path(path, **options):
    with read_posts([path], ReadOptions(timezone=ZONE, **options)) as posts:
        frame = posts.locate_posts()
    rows = [(p["id"], p["time"], (p["lat"], p["lon"]), p["text"]) for p in frame.to_dicts()]
    return rows, posts.summary.format_summary(), frame


def load_table(table, tmp_path, **options):
    table.to_csv(path := tmp_path / "posts.csv", index=False)
    return load_path(path, **options)


def create_geoframe(with_z=False):
    points = geopandas.points_from_xy(TABLE["lon"], TABLE["lat"], TABLE["id"] if with_z else None)
    return geopandas.GeoDataFrame(TABLE.drop(columns=["lat", "lon"]), geometry=points, crs=4326)


def create_zip(members):
    with zipfile.ZipFile(output := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return output.getvalue()


def write_tar(path):
    path.with_name("posts.csv").write_bytes(CSV_BYTES)
    with tarfile.open(path, "w:gz") as archive:
        archive.add(path.with_name("posts.csv"), "./export/posts.csv")


def write_titled_workbook(path):
    book = openpyxl.Workbook()
    book.active.append(["Notes on this export"])
    sheet = book.create_sheet("Posts")
    for row in ([], ["Posts of May"], [], list(TABLE), *TABLE.astype(object).values.tolist()):
        sheet.append([None, *row])
    book.create_sheet("Empty")
    book.save(path)


def write_split_workbook(path):
    book = openpyxl.Workbook()
    table = TABLE.assign(date=TABLE["time"].dt.date, time=TABLE["time"].dt.time)
    for row in (list(table), *table.values.tolist()):
        book.active.append(row)
    book.save(path)


AWARE_TABLE = TABLE.assign(time=AWARE_TIMES)
FILE_WRITERS = {
    "pandas.xlsx": TABLE.to_excel,
    "titled.xlsx": write_titled_workbook,
    "split.xlsx": write_split_workbook,
    "columns.json": AWARE_TABLE.sample(frac=1, random_state=0).to_json,
    **{
        f"{orient}.json": lambda path, orient=orient: AWARE_TABLE.to_json(path, orient=orient)
        for orient in ("index", "split", "table", "records")
    },
    **{f"pandas.csv{suffix}": TABLE.to_csv for suffix in (".zip", ".bz2", ".xz", ".gz", ".tar")},
    "posts.zst": lambda path: path.write_bytes(zstd.compress(CSV_BYTES)),
    "posts.tgz": write_tar,
    "utf-16.txt": lambda path: TABLE.to_csv(path, sep="\t", encoding="utf-16"),
    "cp1252.csv": lambda path: TABLE.to_csv(path, sep=";", decimal=",", encoding="cp1252"),
    "pandas.parquet": TABLE.astype({"user": "category"}).set_index("time").to_parquet,
    "pandas.feather": TABLE.to_feather,
    "points.parquet": create_geoframe().to_parquet,
    "z.parquet": create_geoframe(with_z=True).rename_geometry("shape").to_parquet,
    "geoarrow.parquet": lambda path: create_geoframe().to_parquet(
        path, geometry_encoding="geoarrow", write_covering_bbox=True
    ),
    "projected.parquet": create_geoframe().to_crs(2263).to_parquet,
    "projected.gpkg": create_geoframe().to_crs(3857).to_file,
    "points.geojson": create_geoframe().to_file,
    "points.csv": create_geoframe().to_csv,
}


@pytest.mark.filterwarnings("ignore:The default 'epoch' date format")
@pytest.mark.parametrize("name", FILE_WRITERS)
def test_saved_file_gives_the_same_posts(name, tmp_path):
    FILE_WRITERS[name](tmp_path / name)
    rows, _, frame = load_path(tmp_path / name)
    assert rows == EXPECTED_ROWS
    assert sorted(frame["row_index"]) == list(range(ROW_COUNT))


@pytest.mark.skipif(not shutil.which("soffice"), reason="LibreOffice is not installed")
@pytest.mark.parametrize(
    "target", ["xlsx", "ods", "xls", "csv:Text - txt - csv (StarCalc):59,34,1"]
)
def test_libreoffice_file_gives_the_same_posts(target, tmp_path, tmp_path_factory):
    TABLE.to_excel(source := tmp_path / "posts.xlsx", index=False)
    profile = f"-env:UserInstallation={(tmp_path_factory.getbasetemp() / 'office').as_uri()}"
    command = ["soffice", profile, "--headless", "--convert-to", target, source]
    subprocess.run([*command, "--outdir", tmp_path / "saved"], check=True, capture_output=True)
    assert load_path(tmp_path / "saved")[0] == EXPECTED_ROWS


def split_times(date_format, time_format, times=TABLE["time"]):
    return TABLE.assign(date=times.dt.strftime(date_format), time=times.dt.strftime(time_format))


def format_locations(name, template):
    cells = [template.format(lat=row.lat, lon=row.lon) for row in TABLE.itertuples()]
    return TABLE.drop(columns=["lat", "lon"]).assign(**{name: cells})


COLUMN_VARIANTS = {
    "padded ISO date": split_times("%Y-%m-%dT00:00:00.000", "%H:%M"),
    "padded US date": split_times("%m/%d/%Y 12:00:00 AM", "%H:%M"),
    "compact time": split_times("%Y-%m-%d", "%H%M"),
    "unpadded compact time": split_times("%Y%m%d", "%H%M").astype({"time": int}),
    "compact seconds": split_times("%d.%m.%Y", "%H%M%S").astype({"time": int}),
    "placeholder date": split_times("%Y-%m-%d", "1899-12-30 %H:%M:%S"),
    "redundant time": split_times("%Y-%m-%d %H:%M%z", "%H:%M", AWARE_TIMES.dt.tz_convert("UTC")),
    "prefixed names": split_times("%m/%d/%Y", "%I:%M %p").rename(
        columns={"date": "CRASH DATE", "time": "CRASH TIME", "lat": "ptLat", "lon": "ptLng"}
    ),
    "offset column": split_times("%F", "%T", UTC_TIMES).assign(timezone="+0000"),
    "zone column": TABLE.assign(time=UTC_TIMES + pd.Timedelta("9h"), tz="Asia/Tokyo"),
    "zone in value": TABLE.assign(
        time=(UTC_TIMES + pd.Timedelta("2h")).dt.strftime("%F %T.000 Europe/Paris"), tz="+0900"
    ),
    "offset in name": TABLE.assign(time=UTC_TIMES + pd.Timedelta("2h")).rename(
        columns={"time": "Time (GMT+2)"}
    ),
    "utc inside a word": TABLE.rename(columns={"time": "outcome_time"}),
    "rawContent": TABLE.rename(columns={"text": "rawContent"}),
    "WKT under lat_long": format_locations("lat_long", "POINT ({lon} {lat})"),
    "GeoJSON": format_locations("geom", '{{"type": "Point", "coordinates": [{lon}, {lat}]}}'),
    "pair": format_locations("location", "({lat}, {lon})"),
    "address and pair": format_locations("location", "1 Main St\nNew York\n({lat}, {lon})"),
    "longitude first": format_locations("coordinates", "[{lon}, {lat}]"),
    "dict": format_locations("location", "{{'latitude': '{lat}', 'longitude': '{lon}'}}"),
    "hexadecimal WKB": TABLE.drop(columns=["lat", "lon"]).assign(
        the_geom=shapely.to_wkb(shapely.points(TABLE["lon"], TABLE["lat"]), hex=True)
    ),
}


@pytest.mark.parametrize("variant", COLUMN_VARIANTS)
def test_column_variant_gives_the_same_posts(variant, tmp_path):
    rows, _, frame = load_table(COLUMN_VARIANTS[variant], tmp_path)
    assert rows == EXPECTED_ROWS
    assert set(frame["venue"]) == {""}


@pytest.mark.parametrize(
    ("table", "note"),
    [
        (TABLE.rename(columns={"text": "said"}), "if it is 'said', pass --column text=said"),
        (TABLE.assign(likes=1), "Ignored columns: likes."),
        (TABLE.rename(columns={"time": "time_utc"}), f"in UTC, as its name says, not in {ZONE}"),
        (TABLE.rename(columns={"time": "outcome_time"}), "'outcome_time' was read as the time"),
        (TABLE.assign(timezone="-300"), "The time zone '-300' is unknown"),
        (TABLE.assign(id=1.2345678901234568e18), "'id' has rounded numbers"),
        (TABLE.assign(text="a" * 10_001), "'text' was cut to 10,000 characters"),
        (TABLE.assign(lat=[None] * 40 + [40.7] * 8), "kept 8 posts"),
        (TABLE.assign(lat=[0] * 40 + [40.7] * 8, lon=[0] * 40 + [-74] * 8), "40 coordinates 0,0"),
    ],
)
def test_summary_names_what_was_skipped_ignored_or_guessed(table, note, tmp_path):
    assert note in load_table(table, tmp_path)[1]


@pytest.mark.parametrize("foreign_row_count", [1, ROW_COUNT])
@pytest.mark.parametrize(
    ("text", "encoding"), [("市中心发生火灾", "gb18030"), ("пожар в центре города", "cp1251")]
)
def test_other_legacy_encoding_is_refused_until_named(text, encoding, foreign_row_count, tmp_path):
    texts = [text] * foreign_row_count + ["at the park"] * (ROW_COUNT - foreign_row_count)
    TABLE.assign(text=texts).to_csv(path := tmp_path / "posts.csv", encoding=encoding)
    with pytest.raises(InputError, match=f"not UTF-8 text.* pass --encoding {encoding}"):
        load_path(path)
    assert load_path(path, encoding=encoding)[2]["text"].to_list() == texts


@pytest.mark.parametrize(
    "text", ["café", "Zürich Straße", "l’été à São Paulo", "“Tickets £3 at the door”"]
)
def test_western_text_is_read_as_windows_1252(text, tmp_path):
    TABLE.assign(text=text).to_csv(path := tmp_path / "posts.csv", encoding="cp1252")
    assert set(load_path(path)[2]["text"]) == {text}


def test_utf8_file_with_one_invalid_byte_is_not_read_as_windows_1252(tmp_path):
    content = TABLE.assign(text="café à Zürich").to_csv().encode()
    (path := tmp_path / "posts.csv").write_bytes(content.replace(b"\xa0", b"", 1))
    with pytest.raises(InputError, match="not UTF-8 text; "):
        load_path(path)


def test_archive_member_in_another_encoding_is_not_skipped(tmp_path):
    foreign = TABLE.assign(text="市中心发生火灾").to_csv().encode("gbk")
    (path := tmp_path / "posts.zip").write_bytes(create_zip({"a.csv": CSV_BYTES, "b.csv": foreign}))
    with pytest.raises(InputError, match=r"b\.csv: not UTF-8"):
        load_path(path)


def test_unreadable_location_is_shown(tmp_path):
    with pytest.raises(InputError, match=r"48 unreadable coordinates.* lat 'UTM 18T 40.75'"):
        load_table(format_locations("location", "UTM 18T {lat}"), tmp_path)


def test_directory_is_read_whole_and_skipped_files_are_named(tmp_path):
    parts = [TABLE[start : start + 16].to_csv(index=False) for start in (0, 16, 32)]
    (tmp_path / "a.csv").write_text(parts[0])
    (tmp_path / "b.txt").write_bytes(parts[1].encode("cp1252"))
    members = {"c.csv.gz": gzip.compress(parts[2].encode()), "codes.csv": "a,b\n1,2", "x.pdf": ""}
    (tmp_path / "c.zip").write_bytes(create_zip(members))
    (tmp_path / "notes.txt").write_text("Exported in May")
    (tmp_path / "photo.jpg").write_bytes(b"\xff\xd8")
    rows, summary, _ = load_path(tmp_path)
    assert rows == EXPECTED_ROWS
    assert "b.txt: The text is not UTF-8, and was read as Windows-1252" in summary
    skipped = summary.partition("Skipped files:")[2]
    assert all(name in skipped for name in ("photo.jpg", "notes.txt", "codes.csv", "x.pdf"))


@pytest.mark.parametrize("row_count", [2, 20])
def test_swapped_coordinates_in_the_smaller_file_are_refused(row_count, tmp_path):
    TABLE.to_csv(tmp_path / "a.csv")
    TABLE[:row_count].rename(columns={"lat": "lon", "lon": "lat"}).to_csv(tmp_path / "b.csv")
    with pytest.raises(InputError, match=r"b\.csv: latitude and longitude look swapped"):
        load_path(tmp_path)


@pytest.mark.parametrize("line_ending", ["\n", "\r\n"])
@pytest.mark.parametrize("text", ['"two\n\nlines"', 'a "stray quote'])
def test_row_index_matches_pandas(line_ending, text, tmp_path):
    header, *lines = CSV_BYTES.decode().splitlines()
    lines[5:5] = ["", ",,,,,", f"1,ann,2024-05-13 10:01:00,40.7,-74,{text}", "", "2,bob,never,1,1,"]
    (path := tmp_path / "posts.csv").write_bytes(line_ending.join([header, *lines]).encode())
    frame = load_path(path)[2]
    assert frame.height == ROW_COUNT + 1
    assert pd.read_csv(path, dtype=str)["id"][frame["row_index"]].tolist() == frame["id"].to_list()


def test_rows_that_reuse_an_id_are_distinct_reporters(tmp_path):
    table = TABLE.assign(id=[*range(40), *range(8)]).drop(columns="user")
    assert load_table(table, tmp_path)[2]["user"].n_unique() == ROW_COUNT


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lzma.compress, zstd.compress])
def test_truncated_compressed_file_is_refused(compress, tmp_path):
    (path := tmp_path / "posts").write_bytes(compress(CSV_BYTES)[:-20])
    with pytest.raises(InputError, match="corrupt or truncated"):
        load_path(path)


def test_workbook_with_a_huge_range_is_refused(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = "a"
    book.active.calculate_dimension = lambda: "A1"  # a false declaration of the range
    book.save(path := tmp_path / "posts.xlsx")
    with pytest.raises(InputError, match="limit"):
        load_path(path)


@pytest.mark.parametrize("name", ["posts.csv", "xl/workbook.xml"])
def test_zip_above_the_compression_ratio_is_refused(name, tmp_path):
    with zipfile.ZipFile(path := tmp_path / "posts", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, bytes(100 * 2**20))
    with pytest.raises(InputError, match="ratio exceeds the limit of 200"):
        load_path(path)


def test_nested_archives_are_limited(tmp_path):
    content = CSV_BYTES
    for _ in range(5):
        content = create_zip({"inner.zip": content})
    (path := tmp_path / "posts.zip").write_bytes(content)
    with pytest.raises(InputError, match="nested deeper than the limit of 4"):
        load_path(path)


def test_deletion_notices_remove_their_posts(tmp_path):
    notices = [
        {"delete": {"status": {"id": 100, "id_str": "100"}}},
        {"data": {"delete": {"tweet": {"id": "7"}}}},
    ]
    lines = AWARE_TABLE.to_json(orient="records", lines=True, date_format="iso")
    (path := tmp_path / "posts").write_text(lines + "\n".join(map(json.dumps, notices)))
    with read_posts([path]) as posts:
        assert posts.deleted_ids == ["100", "7"]
        assert posts.summary.rejected == {"deleted": 1}
        assert posts.to_frame().filter(pl.col("id") == "100").is_empty()
