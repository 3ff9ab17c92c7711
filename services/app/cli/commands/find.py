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


@click.command()
@files_argument
@click.option("--type", "kind", metavar="MODEL", help="A term model's file, or a bundled type.")
@click.option("--place", metavar="MODEL", help="A term model's file.")
@click.option(
    "--clusters", type=INPUT_FILE, help="The .csv of `hubbub cluster`.  [default: cluster now]"
)
@click.option(
    "--out", type=OUTPUT_FILE, help="Write the matches, in any format of `hubbub cluster --out`."
)
@add_read_options
def command(
    files: tuple[Path, ...],
    kind: str | None,
    place: str | None,
    clusters: Path | None,
    out: Path | None,
    **read_options: Any,
) -> None:
    """Find collections by type and place in files of posts.

    `hubbub train-terms` makes the models.

    \b
    Example:
      hubbub find photos.xml --type football.json --place hamburg.json --out matches.csv
    """
    from hubbub.services.app.api import clustering
    from hubbub.services.app.cli import clustering_output
    from hubbub.services.clusterer.clustering import cluster_posts
    from hubbub.services.clusterer.labels import join_labels, read_labels
    from hubbub.services.clusterer.pair_model import load_pair_model
    from hubbub.services.clusterer.term_models import resolve_term_model
    from hubbub.writers import WRITERS

    if not (kind or place):
        raise click.UsageError("specify --type, --place or both")
    inputs = [*files, clusters, read_options["gazetteer"], *map(Path, filter(None, (kind, place)))]
    check_output_paths([out] if out else [], inputs, WRITERS, [read_options["rejects"]])
    models = [
        resolve_term_model(name, model_kind)
        for name, model_kind in ((kind, "type"), (place, "place"))
        if name
    ]
    posts = clustering_output.read_posts_with_summary(files, read_options)
    if clusters:
        posts = join_labels(posts, read_labels(clusters), "cluster")
    else:
        posts = posts.with_columns(cluster=cluster_posts(posts, load_pair_model()))
    matches = list(clustering.summarize_clusters(posts, models, only_matches=True))
    if out:
        clustering.write_collections(matches, out)
    clustering_output.print_collections(
        matches[: clustering_output.MAX_PRINTED_COLLECTIONS if out else None],
        read_options["timezone"],
    )
    click.echo(f"Collections that match: {len(matches):,} of {posts['cluster'].n_unique():,}.")
