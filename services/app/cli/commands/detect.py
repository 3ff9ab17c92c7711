from pathlib import Path
from typing import Any

import click

from hubbub.services.app.cli.detection_options import add_detection_options, list_input_paths
from hubbub.services.app.cli.options import (
    OUTPUT_FILE,
    check_output_paths,
    files_argument,
)
from hubbub.services.app.runtime.classifier_process import start_classifier_process


@click.command()
@files_argument
@click.option(
    "--out",
    type=OUTPUT_FILE,
    multiple=True,
    help="Write the events as .geojson, .jsonl, .csv, .parquet, .gpkg or .xlsx. May be repeated.",
)
@click.option(
    "--posts-out",
    type=OUTPUT_FILE,
    multiple=True,
    help="Write each event's posts, with their rows in the input, in any format of --out.",
)
@click.option(
    "--rejected-out",
    type=OUTPUT_FILE,
    multiple=True,
    help="Write the rejected candidates, with their scores and reasons, in any format of --out.",
)
@click.option(
    "--thresholds-out",
    type=OUTPUT_FILE,
    multiple=True,
    help="Write the number of events at each --min-probability from 0.1 to 0.9, as .csv, .jsonl,"
    " .parquet or .xlsx. It runs the classifier again for each.",
)
@click.option(
    "--report",
    type=OUTPUT_FILE,
    multiple=True,
    help="Write one HTML page with the map and the events.",
)
@click.option("--links/--no-links", default=True, help="Keep or drop the links to posts.")
@add_detection_options
def command(
    files: tuple[Path, ...],
    out: tuple[Path, ...],
    posts_out: tuple[Path, ...],
    rejected_out: tuple[Path, ...],
    thresholds_out: tuple[Path, ...],
    report: tuple[Path, ...],
    retrospective: bool | None,
    **options: Any,
) -> None:
    """Find the events in files of posts.

    A file has the columns time, lat and lon, and optionally user, id, text, venue, url and image,
    under these names or common aliases.

    \b
    Example:
      hubbub detect posts.csv --timezone America/New_York --out events.geojson
    """
    classifier_process = click.get_current_context().with_resource(start_classifier_process())

    from hubbub.services.app.api.detection import open_area_posts
    from hubbub.services.app.cli.detection_output import detect_and_print
    from hubbub.writers import NON_SPATIAL_SUFFIXES, WRITERS

    inputs = list_input_paths(files, options)
    tables = [*out, *posts_out, *rejected_out, *thresholds_out]
    check_output_paths(thresholds_out, inputs, NON_SPATIAL_SUFFIXES)
    check_output_paths(tables, inputs, WRITERS, others=[*report, options["rejects"]])
    other_paths = {"posts": posts_out, "rejected": rejected_out, "thresholds": thresholds_out}
    with open_area_posts(files, options) as (posts, area):
        detect_and_print(posts, area, classifier_process, out, report, other_paths, retrospective)
