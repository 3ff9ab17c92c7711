from pathlib import Path
from typing import Literal

import click

from hubbub.services.app.cli.options import INPUT_FILE, OUTPUT_FILE, check_output_path


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option(
    "--gazetteer", type=INPUT_FILE, required=True, help="An OpenStreetMap extract (.osm.pbf)."
)
@click.option(
    "--scope",
    type=click.Choice(["local", "worldwide"]),
    default="local",
    show_default=True,
    help="local assumes that a text is about the area; worldwide requires evidence of it.",
)
@click.option(
    "--area-keyword",
    "area_keywords",
    metavar="WORD",
    multiple=True,
    help="Another name of the area, for --scope worldwide. May be repeated.",
)
@click.option(
    "--out",
    type=OUTPUT_FILE,
    required=True,
    help="Write the rows as .csv, .jsonl, .geojson, .parquet, .gpkg or .xlsx.",
)
def command(
    file: Path,
    gazetteer: Path,
    scope: Literal["local", "worldwide"],
    area_keywords: tuple[str, ...],
    out: Path,
) -> None:
    """Locate texts from the streets and venues that they name.

    FILE has the column text or address, and optionally id. Each row is written with lat, lon,
    precision (a radius in metres) and place_name, which are blank if it names no known location.

    \b
    Example:
      hubbub geocode posts.csv --gazetteer vancouver.osm.pbf --out located.csv
    """
    from hubbub.gazetteer import CREDIT
    from hubbub.services.app.api.geocoding import geocode_table
    from hubbub.writers import WRITERS, write_frame

    check_output_path(out, [file, gazetteer], WRITERS)
    result = geocode_table(file, gazetteer, scope, area_keywords)
    write_frame(result.posts.drop("row_index"), out, "posts")
    click.echo(f"{result.summary} {CREDIT}\nWrote {out}")
