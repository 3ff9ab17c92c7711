from itertools import islice
from pathlib import Path
from typing import Any

import click

from hubbub.services.app.cli.options import (
    INPUT_FILE,
    OUTPUT_FILE,
    add_read_options,
    check_output_paths,
    files_argument,
)

INPUT_DIRECTORY = click.Path(exists=True, file_okay=False, path_type=Path)


@click.command()
@files_argument
@click.option(
    "--out",
    type=OUTPUT_FILE,
    multiple=True,
    help="Write id,cluster for every post as .csv, or the collections as .jsonl, .geojson,"
    " .parquet, .gpkg or .xlsx. May be repeated.",
)
@click.option(
    "--posts-out",
    type=OUTPUT_FILE,
    multiple=True,
    help="Write every post with its collection and its row in the input, in any of these formats.",
)
@add_read_options
@click.option("--pair-model", type=INPUT_FILE, help="A model made by `hubbub train-pairs`.")
@click.option(
    "--images", type=INPUT_DIRECTORY, help="Compare the posts' images, which are in this directory."
)
@click.option(
    "--image-weight", default=1.0, show_default=True, help="Relative weight of images, 0 to 10."
)
@click.option(
    "--caution",
    default=0.0,
    show_default=True,
    help="-10 to 10. Higher gives smaller, purer clusters.",
)
@click.option("--span", metavar="DAYS", type=float, help="Split collections that last longer.")
@click.option("--epsilon", default=0.6, show_default=True, help="SCAN minimum similarity, 0 to 1.")
@click.option("--mu", default=3, show_default=True, help="SCAN minimum neighbours of a core.")
def command(
    files: tuple[Path, ...],
    out: tuple[Path, ...],
    posts_out: tuple[Path, ...],
    **options: Any,
) -> None:
    """Group posts or photos into collections, one per event.

    A file has the columns user and time, and optionally id, title, text, tags, venue, lat, lon and
    image. MediaEval's XML is read too.

    \b
    Example:
      hubbub cluster photos.xml --out clusters.csv
    """
    from hubbub.services.app.api.clustering import cluster_inputs
    from hubbub.services.app.cli.clustering_output import MAX_PRINTED_COLLECTIONS, print_collections
    from hubbub.services.clusterer.labels import write_labels
    from hubbub.writers import WRITERS

    inputs = [*files, options["pair_model"], options["gazetteer"]]
    check_output_paths([*out, *posts_out], inputs, WRITERS, [options["rejects"]])
    result = cluster_inputs(files, options)
    for note in result.notes:
        click.echo(note, err=True)
    for path in out:
        if path.suffix.lower() == ".csv":
            write_labels(result.clustered_posts["id"], result.clustered_posts["cluster"], path)
        else:
            result.write_table(path, "collections")
    for path in posts_out:
        result.write_table(path, "posts")
    print_collections(
        islice(result.iter_collections(), MAX_PRINTED_COLLECTIONS), options["timezone"]
    )
    click.echo(result.totals)
