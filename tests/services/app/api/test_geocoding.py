import polars as pl
import pytest

from hubbub import geocode_posts
from hubbub.errors import InputError


def test_command_writes_every_row_in_order(run_hubbub, town_extract, tmp_path):
    path, out = tmp_path / "posts.csv", tmp_path / "out.csv"
    path.write_text('\ufeffID,Text\n007,"Rogers Arena, tonight"\n-2,nothing\n=1+1,\n', "utf-8")
    result = run_hubbub("geocode", path, "--gazetteer", town_extract, "--out", out)
    assert out.read_text().splitlines() == [
        "id,lat,lon,precision,place_name",
        "007,49.254497,-123.093111,85,Rogers Arena",
        "-2,,,,",
        "'=1+1,,,,",
    ]
    assert "Located 1 of 3 rows" in result.stdout
    assert "OpenStreetMap" in result.stdout


def test_scope_and_address_column(town_extract, tmp_path):
    path = tmp_path / "posts.csv"
    path.write_text('id,address\n1,main / 12\n2,"main / 12, Portville"\n')
    assert geocode_posts(path, gazetteer=town_extract).posts["precision"].to_list() == [50, 50]
    worldwide = geocode_posts(path, gazetteer=town_extract, scope="worldwide")
    assert worldwide.posts["precision"].to_list() == [None, 50]


def test_missing_text_column_is_an_error(town_extract, tmp_path):
    (path := tmp_path / "posts.csv").write_text("id,size\n1,2\n")
    with pytest.raises(InputError, match="no text column among 'id', 'size'"):
        geocode_posts(path, gazetteer=town_extract)


def test_post_column_aliases_apply_and_id_defaults_to_row_index(town_extract):
    frame = pl.DataFrame({"full_text": ["nothing", "Rogers Arena"]})
    posts = geocode_posts(frame, gazetteer=town_extract).posts
    assert posts.select("id", "place_name").rows() == [("0", None), ("1", "Rogers Arena")]


def test_single_area_keyword_is_not_split_into_characters(town_extract):
    frame = pl.DataFrame({"text": ["Rogers Arena #pvl", "a v at Rogers Arena"]})
    result = geocode_posts(frame, gazetteer=town_extract, scope="worldwide", area_keywords="pvl")
    assert result.posts["place_name"].to_list() == ["Rogers Arena", None]


def test_unknown_scope_is_an_error(town_extract):
    with pytest.raises(InputError, match="scope must be local or worldwide, got 'Local'"):
        geocode_posts(pl.DataFrame({"text": ["a"]}), gazetteer=town_extract, scope="Local")
