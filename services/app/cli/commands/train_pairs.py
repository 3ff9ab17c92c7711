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
@click.option(
    "--truth", type=INPUT_FILE, required=True, help="A table of each post's id and event."
)
@click.option("--event-column", metavar="NAME", help="[default: event, cluster or the like]")
@click.option("--out", type=OUTPUT_FILE, required=True, help="The model's file.")
@click.option(
    "--learner", type=click.Choice(["network", "svm"]), default="network", show_default=True
)
@add_read_options
def command(
    files: tuple[Path, ...],
    truth: Path,
    event_column: str | None,
    out: Path,
    learner: str,
    **read_options: Any,
) -> None:
    """Train the model that links two posts of one event.

    The truth may be the file of posts itself, if that has a column of events.

    \b
    Example:
      hubbub train-pairs photos.xml --truth events.tsv --out pairs.json
    """
    from hubbub.services.app.cli import clustering_output
    from hubbub.services.clusterer.labels import join_labels, read_labels
    from hubbub.services.clusterer.model_files import write_model
    from hubbub.services.clusterer.pair_model import load_pair_model
    from hubbub.services.clusterer.training import TrainingSet, train_pair_model

    inputs = [*files, truth, read_options["gazetteer"]]
    check_output_paths([out], inputs, suffixes=(), others=[read_options["rejects"]])
    true_labels = read_labels(truth, "event", event_column)
    posts = join_labels(
        clustering_output.read_posts_with_summary(files, read_options), true_labels, "event"
    )
    model = train_pair_model([TrainingSet.from_posts(posts)], load_pair_model().pictures, learner)
    data_description = f"{len(posts):,} posts of {posts['event'].n_unique():,} events"
    write_model(model.model_copy(update={"trained_on": data_description}), out)
    click.echo(f"Trained on {data_description}: {out}")
