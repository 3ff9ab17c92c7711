from pathlib import Path

import click

from hubbub.services.app.cli.options import INPUT_FILE, OUTPUT_FILE, check_output_path
from hubbub.services.app.cli.parameter_types import BOX


@click.command()
@click.argument("name")
@click.option("--bbox", type=BOX, help="The area, in degrees.  [default: the extract's]")
@click.option(
    "--gazetteer", type=INPUT_FILE, help="An OpenStreetMap extract to use instead of a download."
)
@click.option("--timezone", metavar="ZONE", help="[default: the zone at the area's centre]")
@click.option(
    "--overpass-url", metavar="URL", help="The server to download from.  [default: overpass-api.de]"
)
@click.option(
    "--config",
    "config_path",
    type=OUTPUT_FILE,
    default="hubbub.toml",
    show_default=True,
    help="The file to create.",
)
def command(name: str, config_path: Path, overpass_url: str | None, **options: object) -> None:
    """Configure a new area, with streets and a Bluesky source.

    With --bbox, it downloads the area's map from OpenStreetMap once. Then run `hubbub up`.

    \b
    Examples:
      hubbub init vancouver --bbox 49.2,-123.27,49.32,-123.02
      hubbub init vancouver --gazetteer vancouver.osm.pbf
    """
    from rich.console import Console

    from hubbub.config.area import Area
    from hubbub.config.validation import format_as_option, validate_options
    from hubbub.gazetteer import CREDIT
    from hubbub.services.app.admin.area_template import create_area_config

    area = validate_options(
        Area,
        options | {"name": "-".join(name.lower().split())},
        lambda path: "NAME" if path == "name" else format_as_option(path),
    )
    check_output_path(config_path, [area.gazetteer])

    console = Console(stderr=True)
    with console.status("Starting") as status:
        report_progress = status.update if console.is_terminal else console.print
        created = create_area_config(area, config_path, overpass_url, report_progress)
    click.echo(
        f"Wrote {config_path} for {area.name}: time zone {created.area.timezone},"
        f" {created.street_count:,} streets and {created.venue_count:,} venues. {CREDIT}"
    )
    if not created.city_names:
        click.echo(f"The map names no city: add the area's name to `keywords` in {config_path}.")
    option = "" if config_path == Path("hubbub.toml") else f" --config {config_path}"
    click.echo(f"Next: hubbub up{option}")
