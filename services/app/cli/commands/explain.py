from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hubbub.services.app.cli import query_options, terminal
from hubbub.services.app.cli.detection_options import add_detection_options, list_input_paths
from hubbub.services.app.cli.options import (
    check_output_path,
    pass_channel,
)
from hubbub.services.app.cli.parameter_types import (
    FloatFieldsType,
    TimestampType,
)

if TYPE_CHECKING:
    from hubbub.services.app.api.explanations import Explanation, ExplanationQuery


@click.command()
@click.argument("files", metavar="[FILE]...", nargs=-1, type=click.Path(path_type=Path))
@click.option("--near", type=FloatFieldsType("lat", "lon"), required=True, help="In degrees.")
@click.option(
    "--at",
    type=TimestampType(),
    required=True,
    help="2h (ago), or 2012-12-01T18:00 in the area's zone, or with an offset.",
)
@click.option("--radius-metres", type=float, help="Around --near.  [default: 300]")
@click.option(
    "--window-minutes", type=click.IntRange(0), help="On each side of --at.  [default: 60]"
)
@click.option("--area", help="Of a running service. Required if it has several.")
@query_options.json_option
@add_detection_options
@pass_channel()
def command(
    files: tuple[Path, ...],
    near: dict[str, float],
    at: Any,
    radius_metres: float | None,
    window_minutes: int | None,
    area: str | None,
    as_json: bool,
    channel: Any,
    **options: Any,
) -> None:
    """Explain why an event was or was not reported.

    With files, it takes the options of `hubbub detect`. Without, it asks a running service.

    \b
    Examples:
      hubbub explain posts.csv --near 40.758,-73.985 --at 2024-05-09T19:00-04:00
      hubbub explain --near 40.758,-73.985 --at 2h
    """
    from hubbub.services.app.api.explanations import ExplanationQuery, fetch_explanation

    query = ExplanationQuery((near["lat"], near["lon"]), at, radius_metres, window_minutes)
    if files:
        if area:
            raise click.UsageError("--area applies only to a running service")
        explanation = _explain_files(files, query, options)
    else:
        _refuse_options(options)
        explanation = fetch_explanation(channel, query, area)
    if as_json:
        terminal.print_json([explanation.message])
    else:
        click.echo(explanation.format_text(as_options=True))


def _explain_files(
    files: tuple[Path, ...], query: "ExplanationQuery", options: dict[str, Any]
) -> "Explanation":
    from hubbub.services.app.api.detection import Detection, open_area_posts
    from hubbub.services.app.explanation.scope import parse_scope
    from hubbub.services.app.runtime.classifier_process import start_classifier_process

    check_output_path(options["rejects"], list_input_paths(files, options))
    retrospective = options.pop("retrospective")
    with (
        start_classifier_process() as process,
        open_area_posts(files, options) as (posts, area),
    ):
        parse_scope(query.build_request(area.zone_info), area.name)  # fail before the detection
        with Detection(posts, area, process, retrospective=retrospective) as detection:
            click.echo(posts.summary.format_summary(), err=True)  # skipped rows are not stored
            return detection.explain_location(**vars(query))


def _refuse_options(options: dict[str, Any]) -> None:
    context = click.get_current_context()
    for parameter in context.command.params:
        source = context.get_parameter_source(parameter.name or "")
        if parameter.name in options and source == click.core.ParameterSource.COMMANDLINE:
            raise click.UsageError(
                f"{parameter.opts[0]} requires a FILE; a service uses its own settings"
            )
