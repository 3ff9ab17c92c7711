"""Cleaning only the values that match a pattern must equal cleaning every value."""

import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

from hubbub.services.collector import normalise
from hubbub.tables.values import NULL_LITERALS

FRAGMENTS = [*NULL_LITERALS, *" \t\n\r\0\u00a0\u3000\u0301aé1", ".0", "E+17", "1.2", "é" * 3]
VALUES = st.lists(st.sampled_from(FRAGMENTS), max_size=4).map("".join)
MAX_LENGTH = 5


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.none() | VALUES, min_size=1, max_size=30))
def test_pattern_matches_every_value_that_cleanup_changes(values):
    column = pl.Series("value", values, pl.String)
    parsed_text = column.to_frame().with_columns(normalise._parse_text(column, MAX_LENGTH))["value"]
    assert parsed_text.equals(normalise._clean_text(column, MAX_LENGTH))
    assert normalise.parse_identifiers(column).equals(normalise._clean_identifiers(column))
    assert normalise.parse_post_ids(column).equals(normalise._clean_post_ids(column))
    assert column.to_list() == values
