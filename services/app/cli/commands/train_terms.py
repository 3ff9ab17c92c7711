from pathlib import Path
from typing import Any

import click

from hubbub.services.app.cli.options import (
    OUTPUT_FILE,
    check_output_path,
    column_option,
    encoding_option,
    files_argument,
)
from hubbub.services.app.cli.parameter_types import BOX


@click.command()
@files_argument
@click.option("--type", "kind", metavar="NAME", help="The type of event that the examples show.")
@click.option("--place", metavar="NAME", help="Or the place that they show.")
@click.option("--out", type=OUTPUT_FILE, required=True, help="The model's file.")
@click.option(
    "--reference",
    type=click.Path(path_type=Path),
    multiple=True,
    help="Background posts to compare with. May be repeated.",
)
@click.option("--where", metavar="COLUMN=VALUE", help="Only these rows are examples.")
@click.option("--bbox", type=BOX, help="The place's box. Only rows in it are examples.")
@click.option("--threshold", type=float, help="The similarity of a match, 0 to 1.  [default: 0.2]")
@column_option
@encoding_option
def command(
    files: tuple[Path, ...],
    kind: str | None,
    place: str | None,
    out: Path,
    reference: tuple[Path, ...],
    **options: Any,
) -> None:
    """Build a term model of an event type or a place.

    The example posts need only a text, title or tags. Rows that --where or --bbox leaves out
    join the reference.

    \b
    Examples:
      hubbub train-terms matches.csv --reference any.csv --type football --out football.json
      hubbub train-terms photos.xml --place hamburg --bbox 53.4,9.7,53.7,10.3 --out hamburg.json
    """
    from hubbub.config.validation import validate_options
    from hubbub.services.app.cli.term_examples import ExampleFilter, read_term_examples
    from hubbub.services.clusterer.model_files import write_model
    from hubbub.services.clusterer.term_models import TermModel, select_relevant_terms

    if bool(kind) == bool(place) or (kind and options["bbox"]):
        raise click.UsageError(
            "specify either --type NAME, or --place NAME with an optional --bbox"
        )
    if not (reference or options["where"] or options["bbox"]):
        raise click.UsageError("specify --reference, --where or --bbox to select reference posts")
    check_output_path(out, [*files, *reference])
    threshold = options.pop("threshold")
    example_filter = validate_options(ExampleFilter, options)
    examples, reference_texts = read_term_examples(files, reference, example_filter)
    model_fields = {
        "name": kind or place,
        "kind": "type" if kind else "place",
        "bbox": example_filter.bbox,
        "threshold": threshold,
        "trained_on": f"{len(examples):,} examples against {len(reference_texts):,}",
        "terms": select_relevant_terms(examples, reference_texts),
    }
    model = validate_options(TermModel, model_fields)
    write_model(model, out)
    click.echo(f"{len(model.terms)} terms from {model.trained_on}:")
    click.echo(", ".join(model.terms[:20]))
