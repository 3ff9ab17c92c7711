"""Output of a detection run: a progress bar, the files, the event table and a summary."""

from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path

import click

from hubbub.config.area import Area
from hubbub.services.app.api.detection import Detection
from hubbub.services.app.runtime.classifier_process import ClassifierProcess
from hubbub.services.collector.files.reader import PostFile

MAX_PRINTED_EVENTS = 40  # applies only if all events are also written to a file


def detect_and_print(
    posts: PostFile,
    area: Area,
    classifier_process: ClassifierProcess,
    events_paths: Sequence[Path],
    report_paths: Sequence[Path],
    other_paths: Mapping[str, Sequence[Path]] | None = None,
    retrospective: bool | None = None,
) -> None:
    """Detect the events in `posts` with a progress bar, write the files, and print the result.

    `other_paths` has the files to write for each further table of `Detection`.
    """
    table_paths = {"events": events_paths, **(other_paths or {})}
    stored_tables = (
        paths for table, paths in table_paths.items() if table not in ("events", "posts")
    )
    needs_store = any([report_paths, *stored_tables])
    stderr, post_count = click.get_text_stream("stderr"), posts.summary.accepted_count
    with click.progressbar(
        length=post_count, label="Detecting", file=stderr, hidden=not stderr.isatty()
    ) as bar:
        detection = Detection(
            posts, area, classifier_process, needs_store, bar.update, retrospective
        )
    with detection:
        for table, paths in table_paths.items():
            for path in paths:
                detection.write_table(path, table)
        for path in report_paths:
            detection.write_report(path)

    events = detection.event_messages
    if events_paths or report_paths:
        largest = sorted(events, key=lambda event: -event.users)[:MAX_PRINTED_EVENTS]
        largest_ids = {event.id for event in largest}
        events = [event for event in events if event.id in largest_ids]
    if events:
        from hubbub.services.app.cli.events_table import print_events  # rich is slow to import

        print_events(events, area.zone_info)
        click.echo()
    click.echo(detection.summary)
    if child_count := sum(bool(event.parent_id) for event in detection.event_messages):
        verb = "is" if child_count == 1 else "are"
        click.echo(
            f"{child_count} of the events {verb} part of a wide event, and indented under it."
        )
    if len(events) < len(detection.event_messages):
        click.echo(f"The table has the {len(events)} largest.")
    for path in chain(*table_paths.values(), report_paths):
        click.echo(f"Wrote {path}")
