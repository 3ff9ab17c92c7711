from pathlib import Path

import click

from hubbub.services.app.cli.options import INPUT_FILE


@click.command()
@click.argument("clusters", type=INPUT_FILE)
@click.option(
    "--truth", type=INPUT_FILE, required=True, help="A table of each post's id and event."
)
@click.option("--event-column", metavar="NAME", help="[default: event, cluster or the like]")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def command(clusters: Path, truth: Path, event_column: str | None, as_json: bool) -> None:
    """Score collections against the true events.

    It prints B-cubed precision, recall and F1, and NMI. Every post of the truth is scored. One
    missing from CLUSTERS counts as a singleton.

    \b
    Example:
      hubbub score clusters.csv --truth events.tsv
    """
    import json
    from dataclasses import asdict

    from hubbub.errors import InputError
    from hubbub.services.clusterer.labels import read_labels
    from hubbub.services.clusterer.scores import score_clustering

    predicted_labels, true_labels = read_labels(clusters), read_labels(truth, "event", event_column)
    missing_count = len(true_labels.keys() - predicted_labels)
    unscored_count = len(predicted_labels.keys() - true_labels)
    if missing_count == len(true_labels):
        raise InputError(f"{clusters} and {truth} have no id in common")
    labels = [
        f"in {predicted_labels[i]}" if i in predicted_labels else f"singleton {i}"
        for i in true_labels
    ]
    scores = asdict(score_clustering(list(true_labels.values()), labels))
    counts = {"posts": len(true_labels), "missing": missing_count, "unscored": unscored_count}
    if as_json:
        click.echo(json.dumps(scores | counts))
        return
    for name, value in zip(("Precision", "Recall", "F1", "NMI"), scores.values(), strict=True):
        click.echo(f"{name:<10}{value:.4f}")
    click.echo(
        f"Posts scored: {len(true_labels):,}, of which not in {clusters.name}: {missing_count:,}. "
        f"Posts left out for lack of a true event: {unscored_count:,}."
    )
