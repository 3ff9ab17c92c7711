import polars as pl
import pytest

from hubbub.errors import InputError
from hubbub.services.clusterer.summaries import (
    build_idf_function,
    summarize_collection,
    to_member_posts,
)
from hubbub.services.clusterer.term_models import TermModel, load_term_models, select_relevant_terms
from tests.services.clusterer.samples import (
    BERLIN,
    FOOTBALL,
    HAMBURG,
    NO_LOCATION,
    combine_posts,
    make_event_posts,
)

REFERENCE = ["weekend friends"] * 1000 + ["stadium"] * 20


def build_summary(posts, models=()):
    posts = to_member_posts(combine_posts(posts))
    return summarize_collection(posts, build_idf_function(posts), models)


def test_terms_are_ranked_by_ratio_and_require_ten_occurrences():
    examples = ["stadium weekend"] * 50 + ["goal"] * 20 + ["referee"] * 10 + ["offside"] * 9
    assert select_relevant_terms(examples, REFERENCE) == ["goal", "referee", "stadium"]


def test_term_selection_is_limited_to_top_500():
    examples = [f"term{n}" for n in range(600) for _ in range(10 + (n >= 100))]
    assert set(select_relevant_terms(examples, REFERENCE)) == {f"term{n}" for n in range(100, 600)}


def test_term_selection_rejects_too_few_examples():
    with pytest.raises(InputError, match="no word occurs 10 times"):
        select_relevant_terms(["goal"] * 9, REFERENCE)


def test_similarity_is_jaccard_divided_by_its_maximum():
    model = TermModel(name="x", kind="type", terms=["Goal", "#derby", "Red Card"])
    assert model.compute_similarity(["goal", "red", "cat", "dog"]) == pytest.approx(2 / 6)
    assert model.compute_similarity(["goal", "cat"]) == pytest.approx((1 / 5) / (2 / 4))
    assert (model.compute_similarity(["goal"]), model.compute_similarity([])) == (1, 0)


def test_bbox_overrides_terms_when_location_is_known():
    model = TermModel(name="x", kind="place", bbox=(53.4, 9.7, 53.7, 10.3), terms=["hamburg"])
    assert model.matches_collection(["cats"], HAMBURG) and not model.matches_collection(
        ["hamburg"], BERLIN
    )
    assert model.matches_collection(["hamburg"], None) and not model.matches_collection(
        ["cats"], None
    )


def test_custom_model_overrides_bundled_model_with_same_name(tmp_path):
    (path := tmp_path / "fire.json").write_text('{"name":"fire","kind":"type","terms":["vuur"]}')
    assert [m.terms for m in load_term_models([path]) if m.name == "fire"] == [["vuur"]]


def test_summary_has_median_location_types_and_sanitized_title():
    outlier = make_event_posts("b", "", location=BERLIN, size=1)
    title_post = outlier.with_columns(text=pl.lit(f"@anna {FOOTBALL} https://example.org/anna"))
    collection = build_summary(
        pl.concat([make_event_posts("a", FOOTBALL), title_post]), load_term_models()
    )
    assert (collection.lat, collection.lon) == pytest.approx(HAMBURG, abs=0.001)
    assert (collection.title, collection.title_post_id) == (FOOTBALL, "b-0")
    assert (collection.types, collection.users) == (["football"], 13)
    assert set(collection.terms) == set(FOOTBALL.lower().split())


def test_high_volume_user_does_not_dominate_terms():
    spam = make_event_posts("b", "buy cheap sunglasses today", size=100).with_columns(
        user=pl.lit(1, int)
    )
    assert "cheap" not in build_summary(pl.concat([make_event_posts("a", FOOTBALL), spam])).terms


def test_summary_of_posts_without_text_or_location():
    collection = build_summary(make_event_posts("a", "", location=NO_LOCATION))
    assert collection.title == "Untitled" and not collection.HasField("lat")
