"""Event detection on files and data frames."""

import html
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from datetime import datetime
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import polars as pl
from sqlalchemy import Engine

from hubbub.config.area import Area
from hubbub.config.validation import validate_options
from hubbub.errors import InputError, name_path_in_errors, report_scratch_errors
from hubbub.export_frames import build_event_posts_frame, build_events_frame
from hubbub.services.app.api import stored_frames
from hubbub.services.app.api.arguments import translate_errors
from hubbub.services.app.api.diagnosis import diagnose_result
from hubbub.services.app.api.reading import open_posts
from hubbub.services.app.api.results import Result
from hubbub.services.app.api.retrospective import is_retrospective_by_default, prepend_history
from hubbub.services.app.runtime.classifier_process import ClassifierProcess
from hubbub.services.app.runtime.offline import DetectionResult, run_detection
from hubbub.services.collector.files.inputs import Input
from hubbub.services.collector.files.reader import PostFile, ReadOptions
from hubbub.services.collector.files.replay import iter_file_records
from hubbub.services.collector.files.summary import format_count
from hubbub.times import DAY
from hubbub.v1.posts_pb2 import Posts

if TYPE_CHECKING:
    from hubbub.services.app.api.explanations import Explanation

WORLD_BBOX = (-90, -180, 90, 180)
SHORT_FILE_NOTE = (
    "The file covers under two days, so --retrospective is on: the baseline includes posts from "
    "after each event, which a live system would not have."
)
NOTEBOOK_MAP_HEIGHT = 640  # CSS pixels


@contextmanager
def open_area_posts(
    inputs: Sequence[Input], options: Mapping[str, Any]
) -> Iterator[tuple[PostFile, Area]]:
    """Yield the posts in `inputs`, and their area. `options` are fields of `Area` or `ReadOptions`.

    A grid with no `bbox` covers the posts' extent.
    """
    options = {name: value for name, value in options.items() if value is not None}
    settings = {name: value for name, value in options.items() if name in Area.model_fields}
    read_options = {
        name: value
        for name, value in options.items()
        if name in ReadOptions.model_fields or name not in settings
    }
    if len(settings.keys() & {"grid", "cell_size", "polygons"}) > 1:
        raise InputError("specify only one of --grid, --cell-size and --polygons")
    needs_box = "grid" in settings and "bbox" not in settings
    area = validate_options(Area, settings | ({"bbox": WORLD_BBOX} if needs_box else {}))
    with open_posts(inputs, **read_options) as post_file:
        if needs_box:
            area = validate_options(Area, settings | {"bbox": post_file.compute_extent()})
        yield post_file, area


class Detection(Result):
    """The result of `detect_events`. Its frames are built on first use, from temporary files.

    Those are deleted by `close`, at the end of a `with` block, or on garbage collection.
    """

    table_names = ("events", "posts", "candidates", "rejected", "counts", "thresholds")

    def __init__(
        self,
        post_file: PostFile,
        area: Area,
        classifier_process: ClassifierProcess,
        store_events: bool = True,
        on_progress: Callable[[int], None] | None = None,
        retrospective: bool | None = None,
    ) -> None:
        """Run the detection. `on_progress` is called with the post count of each batch.

        Without `store_events`, memory and disk are saved, and only `events` and `posts` exist.
        With `retrospective`, the baseline comes from the whole file. None decides by its length.
        """
        is_default = retrospective is None and is_retrospective_by_default(post_file, area)
        replayed, start_time = post_file, 0
        if retrospective or is_default:
            replayed, start_time = prepend_history(post_file, area), post_file.summary.first_time

        def iter_records() -> Iterator[Posts]:
            for record in iter_file_records(replayed, area):
                yield record
                if on_progress:
                    on_progress(sum(time >= start_time for time in record.columns.time))

        self.area, self._post_file, self._resources = area, post_file, ExitStack()
        self._finalizer = weakref.finalize(self, self._resources.close)
        with report_scratch_errors():
            has_captions = _has_captions(post_file)
            result, self._engine = self._resources.enter_context(
                run_detection(
                    area, iter_records(), classifier_process, store_events, start_time, has_captions
                )
            )
        self._result, self.event_messages = result, result.sorted_events
        lines = (
            post_file.summary.format_summary(),
            _format_counts(result, has_captions),
            SHORT_FILE_NOTE if is_default else "",
            diagnose_result(result),
        )
        self.summary = "\n".join(filter(None, lines))

    @cached_property
    def events(self) -> pl.DataFrame:
        """A row per reported event, in order of start time."""
        return build_events_frame(self.event_messages, {self.area.name: self.area.zone_info})

    @cached_property
    def posts(self) -> pl.DataFrame:
        """A row per event and post. `row_index` is the post's position in its `file` or frame."""
        self._check_open()
        ids = {post_id for event in self.event_messages for post_id in event.post_ids}
        posts = self._post_file.locate_posts(ids).with_columns(
            source=pl.lit(self._post_file.source)
        )
        return build_event_posts_frame(self.event_messages, posts, self.area.zone_info)

    @cached_property
    def candidates(self) -> pl.DataFrame:
        """A row per candidate that was classified, whether or not it was reported."""
        return stored_frames.read_candidates(self._get_engine(), self.area)

    @cached_property
    def rejected(self) -> pl.DataFrame:
        """The rows of `candidates` that were never reported, highest probability first."""
        rejected = self.candidates.filter(state="rejected")
        return rejected.sort("probability", descending=True, maintain_order=True)

    @cached_property
    def counts(self) -> pl.DataFrame:
        """The users seen and expected per cell and hour."""
        return stored_frames.read_counts(self._get_engine(), self.area)

    @cached_property
    def thresholds(self) -> pl.DataFrame:
        """The result of `count_events` for the thresholds 0.1 to 0.9."""
        return self.count_events(tenths / 10 for tenths in range(1, 10))

    def count_events(self, thresholds: Iterable[float]) -> pl.DataFrame:
        """Return a row per threshold, with the events of a run with it as `min_probability`."""
        from hubbub.services.app.api.thresholds import count_events_by_threshold

        with translate_errors():
            return count_events_by_threshold(self._get_engine(), self._result, thresholds)

    def explain_location(
        self,
        near: tuple[float, float],
        at: str | datetime,
        *,
        radius_metres: float | None = None,
        window_minutes: int | None = None,
    ) -> "Explanation":
        """Explain why an event was or was not reported at `near`, which is (lat, lon).

        It covers `radius_metres` (300) around `near`, and `window_minutes` (60) on each side of
        `at`. An `at` with no UTC offset is in the area's time zone.
        """
        from hubbub.services.app.api.explanations import Explanation, ExplanationQuery
        from hubbub.services.app.explanation.explainer import Explainer
        from hubbub.services.app.explanation.scope import parse_scope

        area, query = self.area, ExplanationQuery(near, at, radius_metres, window_minutes)
        scope = parse_scope(query.build_request(area.zone_info), area.name)
        with self._get_engine().connect() as db:
            explainer = Explainer(db, area, scope, self._result.report_start_time)
            return Explanation.from_message(explainer.build_explanation(), area.zone_info)

    def write_report(self, path: str | PathLike[str]) -> None:
        """Write one HTML page with the map, the events and their posts."""
        from hubbub.services.query.web.report import write_report

        with name_path_in_errors(report_path := Path(path).expanduser()):
            write_report(report_path, self._get_engine(), self.area)

    def _repr_html_(self) -> str:
        """Return the report in a frame, which keeps its styles and script out of the notebook."""
        with tempfile.NamedTemporaryFile(prefix="hubbub-") as file:
            self.write_report(file.name)
            page = Path(file.name).read_text("utf-8")
        # The page's links are fragments, which would otherwise resolve against the notebook's URL.
        page = page.replace("<head>", '<head><base href="about:srcdoc">', 1)
        return (
            f'<p style="white-space: pre-line">{html.escape(self.summary)}</p>'
            f'<iframe title="Map of events" width="100%" height="{NOTEBOOK_MAP_HEIGHT}"'
            f' sandbox="allow-scripts allow-popups allow-popups-to-escape-sandbox"'
            f' srcdoc="{html.escape(page)}"></iframe>'
        )

    def own_resources(self, resources: ExitStack) -> None:
        """Close `resources` together with this result."""
        self._resources.push(resources)

    def close(self) -> None:
        self._finalizer()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _get_engine(self) -> Engine:
        self._check_open()
        return self._engine

    def _check_open(self) -> None:
        if not self._finalizer.alive:
            raise InputError("the result is closed; only the frames already used are available")


def _has_captions(post_file: PostFile) -> bool:
    has_caption = pl.any_horizontal(pl.col("title", "text", "tags") != "").any()
    return any(batch.select(has_caption).item() for batch in post_file.iter_batches())


def _format_counts(result: DetectionResult, has_captions: bool) -> str:
    found = f"Found {format_count(len(result.events_by_id), 'event')}"
    days = f"{(result.scanned_seconds + result.warm_up_seconds) / DAY:.1f} days"
    if result.report_start_time:
        return f"{found} in {days}, against a baseline from the whole file."
    if result.area.detection_method.follows_paper:
        return (
            f"{found} among {format_count(len(result.candidate_ids), 'candidate')}"
            f" in {result.scanned_seconds / DAY:.1f} days, after"
            f" {result.warm_up_seconds / DAY:.1f} days of learning what is usual."
        )
    if not has_captions:
        return f"{found} in {days}."
    return (
        f"{found} in {days}. In the first {result.warm_up_seconds / DAY:.1f} days, with no forecast"
        " yet, only large crowds could be found."
    )
