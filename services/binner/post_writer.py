"""Writes posts to the store, each with its cell and admission tick, and edits and deletes them."""

from itertools import compress

import numpy as np
import polars as pl
from sqlalchemy import Connection

from hubbub.arrays import Bools, Floats, Ints
from hubbub.cells import OUTSIDE, create_cell_index
from hubbub.config.area import Area
from hubbub.posts import (
    SCHEMA,
    PostKey,
    from_columns,
    get_deleted_keys,
    get_frame_keys,
    match_replaced_posts,
)
from hubbub.services.binner import metrics
from hubbub.services.binner.observations import Observations
from hubbub.store import ingest_progress, posts, scrubbing, tombstones
from hubbub.times import HOUR
from hubbub.v1.posts_pb2 import Posts

LOCATION_COLUMNS = ("lat", "lon", "precision")


class PostWriter:
    def __init__(self, area: Area) -> None:
        self.area = area
        self.cells = create_cell_index(area)

    def write_posts(
        self, record: Posts, closed_time: int, centroids: list[complex], db: Connection
    ) -> tuple[Observations, Observations]:
        """Store `record`; return the observations of its on-time posts and of its late ones.

        A post is late if its time is before `closed_time`. The second result is empty if every
        late post is a duplicate.
        """
        columns = {name: values for name in SCHEMA if (values := getattr(record.columns, name)[:])}
        time, user, lat, lon = (np.array(columns[name]) for name in ("time", "user", "lat", "lon"))
        cell = self._locate_posts(lat, lon, np.array(columns.get("precision", 0)))
        located_from_text = np.full(len(time), columns.get("located_from_text", False))
        observations = Observations.from_columns(
            time, cell, user, lat, lon, record.source, located_from_text
        )

        tick_seconds, is_late = self.area.tick_seconds, time < closed_time
        cell[is_late & np.isin(observations.point, centroids)] = OUTSIDE
        columns |= {
            "area": [self.area.name] * len(time),
            "source": [record.source] * len(time),
            "ingest_time": [record.ingest_time] * len(time),
            "hour": (time // HOUR).tolist(),
            "cell": cell.tolist(),
            "tick": ((np.maximum(time, closed_time) // tick_seconds + 1) * tick_seconds).tolist(),
        }
        not_deleted = np.ones(len(time), bool)
        versions = columns["id"], columns["user"], columns["time"]
        not_deleted[
            tombstones.find_suppressed_indices(
                db, self.area.name, record.source, versions, "binner"
            )
        ] = False
        self._insert_rows(columns, not_deleted & ~is_late, db)
        new_late_count = self._insert_rows(columns, not_deleted & is_late, db)
        metrics.POSTS_LATE.labels(self.area.name).inc(new_late_count)
        late = observations[not_deleted & is_late & bool(new_late_count)]
        return observations[not_deleted & ~is_late], late

    def remove_posts(self, record: Posts, db: Connection) -> tuple[list[PostKey], list[int]]:
        """Apply the deletions and edits of `record`. Call for each record, before `write_posts`.

        Returns the keys that later stages must read again, and the times of the removed rows.
        """
        area = self.area.name
        if record.ingest_time:
            ingest_progress.set_applied_time(db, area, record.ingest_time)
        if not (record.deleted_ids or record.deleted_users or record.replaced.id):
            return [], []
        keys = get_deleted_keys(record)
        removed = pl.concat(
            [posts.get_posts(db, area, keys), posts.get_user_posts(db, area, record.deleted_users)]
        )
        posts.delete_rows(db, area, removed)
        tombstones.insert_tombstones(db, "binner", area, [*keys, *get_frame_keys(removed)], record)
        removed = pl.concat([removed, self._replace_posts(record, db)])
        if len(removed) or keys or record.deleted_users:  # a dead letter may hold the posts
            scrubbing.mark_rows(db, posts.posts, {*record.deleted_ids, *removed["id"]})
            scrubbing.request_scrub(db, "binner", area)
        return sorted(set(get_frame_keys(removed))), removed["time"].to_list()

    def _replace_posts(self, record: Posts, db: Connection) -> pl.DataFrame:
        """Delete and return the rows that `record` replaces.

        A new version with the same time is inserted here with the original's tick, so that an edit
        does not make a post late. Other new versions are left to `write_posts`.
        """
        originals = posts.get_source_posts(db, self.area.name, record.source, record.replaced.id)
        originals = originals.filter(match_replaced_posts(originals, record))
        if len(originals):
            posts.delete_rows(db, self.area.name, originals)
            version_keys = tombstones.get_version_keys(record.source, originals)
            tombstones.insert_tombstones(db, "binner", self.area.name, version_keys, record)
            edits = from_columns(record.columns).join(originals, ["id", "time"], suffix="_old")
            lat, lon, precision = (edits[name].to_numpy() for name in LOCATION_COLUMNS)
            has_moved = pl.any_horizontal(pl.col(n) != pl.col(f"{n}_old") for n in LOCATION_COLUMNS)
            new_cells = pl.Series(self._locate_posts(lat, lon, precision))
            rows = edits.with_columns(cell=pl.when(has_moved).then(new_cells).otherwise("cell"))
            rows = rows.select(
                *posts.STORED_SCHEMA, area=pl.lit(self.area.name), hour=pl.col("time") // HOUR
            )
            posts.insert_posts(db, rows.to_dict(as_series=False))
        return originals

    def _locate_posts(self, lat: Floats, lon: Floats, precision: Floats) -> Ints:
        cell = self.cells.locate_points(lat, lon)
        cell[precision > self.area.cell_size] = OUTSIDE
        return cell

    def _insert_rows(self, columns: dict[str, list], row_mask: Bools, db: Connection) -> int:
        if not row_mask.any():
            return 0
        if not row_mask.all():
            columns = {name: list(compress(values, row_mask)) for name, values in columns.items()}
        inserted_count = posts.insert_posts(db, columns)
        metrics.POSTS_STORED.labels(self.area.name).inc(inserted_count)
        return inserted_count
