"""Locates rows that have no coordinates from their text or address."""

from typing import TYPE_CHECKING

import polars as pl

from hubbub.tables import to_strings

if TYPE_CHECKING:
    from hubbub.gazetteer.geoparser import Geoparser

LACKS_COORDINATES = (pl.col("lat").is_null() | pl.col("lon").is_null()) | (
    (pl.col("lat") == 0) & (pl.col("lon") == 0)
)


def locate_rows(rows: pl.DataFrame, geoparser: "Geoparser") -> pl.DataFrame:
    """Set `lat`, `lon`, `precision` and `located_from_text` of the rows that name a location."""
    indices = rows.select(LACKS_COORDINATES).to_series().arg_true()
    titles, texts, tags, addresses, venues = (
        to_strings(rows[name].gather(indices)).fill_null("").to_list()
        for name in ("title", "text", "tags", "address", "venue")
    )
    locations = [
        (index, *location[:3])
        for index, title, text, tag_list, address, venue in zip(
            indices, titles, texts, tags, addresses, venues, strict=True
        )
        if (location := geoparser.locate_post(f"{title}\n{text}\n{tag_list}", address or venue))
    ]
    if not locations:
        return rows
    located_indices, *columns = map(list, zip(*locations, strict=True))
    values = dict(zip(("lat", "lon", "precision"), columns, strict=True))
    return rows.with_columns(
        rows[name].clone().scatter(located_indices, pl.Series(column).cast(rows[name].dtype))
        for name, column in (values | {"located_from_text": [True] * len(locations)}).items()
    )
