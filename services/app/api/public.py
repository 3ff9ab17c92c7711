"""The functions that `hubbub` exports. Each imports its own service, since those are slow to load.

They never print or exit. They raise `InputError` for invalid data or settings, `ScratchSpaceError`
if the temporary directory is full, and `OSError` for a path that cannot be opened.
"""

from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from threadpoolctl import threadpool_limits

from hubbub.methods import MethodName
from hubbub.services.app.api.arguments import (
    PathLike,
    Table,
    Tables,
    convert_table,
    convert_tables,
    name_keyword_arguments,
    translate_errors,
)
from hubbub.services.app.runtime.classifier_process import start_classifier_process

if TYPE_CHECKING:
    from hubbub.services.app.api.clustering import Clustering
    from hubbub.services.app.api.detection import Detection
    from hubbub.services.app.api.forecasting import Forecasts
    from hubbub.services.app.api.geocoding import Geocoding

DateOrder = Literal["day-first", "month-first"]


def detect_events(
    posts: Tables,
    *,
    timezone: str | None = None,
    columns: Mapping[str, str] | None = None,
    date_order: DateOrder | None = None,
    method: MethodName | None = None,
    bbox: tuple[float, float, float, float] | None = None,
    cell_size: float | None = None,
    min_users: int | None = None,
    min_probability: float | None = None,
    model: PathLike | None = None,
    retrospective: bool | None = None,
    **options: Any,
) -> "Detection":
    """Find the events in `posts`: paths, or pandas, GeoPandas, Polars or Arrow tables.

    `timezone` is the local zone, also used for times without an offset. `columns` maps a field to
    its column, as in `{"user": "account"}`. `bbox` is (south, west, north, east) in degrees, and
    `cell_size` is in metres. `options` are the other options of `hubbub detect`, with underscores.
    """
    options |= {
        "timezone": timezone, "columns": columns, "date_order": date_order, "method": method,
        "bbox": bbox, "cell_size": cell_size, "min_users": min_users,
        "min_probability": min_probability, "model": model,
    }  # fmt: skip
    with translate_errors(), start_classifier_process() as process, ExitStack() as stack:
        from hubbub.services.app.api.detection import Detection, open_area_posts

        post_file, area = stack.enter_context(open_area_posts(convert_tables(posts), options))
        with _limit_blas_threads():
            detection = Detection(post_file, area, process, retrospective=retrospective)
        detection.own_resources(stack.pop_all())
    detection.summary = name_keyword_arguments(detection.summary)
    return detection


def forecast_counts(
    counts: Table,
    *,
    start: str | date,
    timezone: str | None = None,
    method: MethodName | None = None,
    absent_is_zero: bool = False,
    **options: Any,
) -> "Forecasts":
    """Forecast each hourly count from `start` on, from earlier hours only.

    `counts` has the columns series, time and count. With `absent_is_zero`, an hour with no row had
    a count of zero. `options` are the other options of `hubbub forecast`.
    """
    from hubbub.services.app.api.forecasting import forecast_table

    options |= {"timezone": timezone, "method": method}
    with translate_errors(), _limit_blas_threads():
        forecasts = forecast_table(convert_table(counts), str(start), absent_is_zero, options)
    forecasts.summary = name_keyword_arguments(forecasts.summary)
    return forecasts


def cluster_posts(
    posts: Tables,
    *,
    timezone: str | None = None,
    columns: Mapping[str, str] | None = None,
    date_order: DateOrder | None = None,
    caution: float | None = None,
    span: float | None = None,
    **options: Any,
) -> "Clustering":
    """Group `posts` into collections, one per social event. They need no coordinates.

    A higher `caution` (-10 to 10) gives smaller, purer collections, and `span` is their maximum
    duration in days. `options` are the other options of `hubbub cluster`, with underscores.
    """
    from hubbub.services.app.api.clustering import cluster_inputs

    options |= {
        "timezone": timezone, "columns": columns, "date_order": date_order, "caution": caution,
        "span": span,
    }  # fmt: skip
    with translate_errors(), _limit_blas_threads():
        clustering = cluster_inputs(convert_tables(posts), options)
    clustering.summary = name_keyword_arguments(clustering.summary)
    return clustering


def geocode_posts(
    posts: Table,
    *,
    gazetteer: PathLike,
    scope: Literal["local", "worldwide"] = "local",
    area_keywords: Iterable[str] = (),
) -> "Geocoding":
    """Locate each row of `posts` from its `text` or `address` column.

    `gazetteer` is an OpenStreetMap extract. With the `worldwide` scope, a text must also name the
    area, by a name in the extract or one of `area_keywords`.
    """
    from hubbub.services.app.api.geocoding import geocode_table

    with translate_errors():
        extract_path = Path(gazetteer).expanduser()
        return geocode_table(convert_table(posts), extract_path, scope, area_keywords)


def _limit_blas_threads() -> threadpool_limits:
    """The matrices are small, so further threads would only busy-wait, doubling the CPU time."""
    return threadpool_limits(1, "blas")
