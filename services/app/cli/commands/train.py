from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hubbub.services.app.cli.options import (
    INPUT_FILE,
    OUTPUT_FILE,
    area_option,
    check_output_path,
    open_area_store,
    pass_config,
)

if TYPE_CHECKING:
    from hubbub.config.deployment import Config


@click.command()
@click.argument("candidates", type=INPUT_FILE, required=False)
@click.option("--out", type=OUTPUT_FILE, required=True, help="The model's file, which is JSON.")
@click.option(
    "--learner",
    type=click.Choice(["default", "lr", "nb", "svm"]),
    default="default",
    help="The paper uses lr, nb and svm.",
)
@click.option("--text-baseline", is_flag=True, help="Learn from the words' TF-IDF alone.")
@click.option("--feedback", is_flag=True, help="Learn from the labels in a deployment's store.")
@area_option
@pass_config
def command(
    candidates: Path | None,
    out: Path,
    feedback: bool,
    area_name: str | None,
    config: "Config",
    **training_options: Any,
) -> None:
    """Fit a classifier to labelled candidates or user feedback.

    CANDIDATES has is_event, and either a row of features for each candidate, or a row for each
    post with candidate, user, time, lat, lon, text and optionally category.

    \b
    Examples:
      hubbub train candidates.csv --out model.json
      hubbub train --feedback --out model.json
    """
    if feedback == bool(candidates):
        raise click.UsageError("specify either a file of candidates or --feedback")
    if feedback and training_options != {"learner": "default", "text_baseline": False}:
        raise click.UsageError("--feedback adjusts the model in use, so it takes no other learner")
    check_output_path(out, [candidates])
    if candidates:
        _train_from_file(candidates, out, training_options)
    else:
        _train_from_feedback(config, area_name, out)


def _train_from_file(path: Path, model_path: Path, training_options: dict[str, Any]) -> None:
    from hubbub.services.classifier.training.examples import read_examples
    from hubbub.services.classifier.training.fitting import FitOptions, fit_model
    from hubbub.services.classifier.training.reports import format_counts

    examples = read_examples(path)
    model = fit_model(
        examples,
        FitOptions(**training_options),
        model_path.stem,
        f"{format_counts(examples)} in {path.name}",
    )
    model.write_file(model_path)
    click.echo(
        f"Fitted {len(model.inputs.features)} features and {len(model.inputs.terms):,} terms to "
        f"{format_counts(examples)}. It reports from probability {model.threshold}.\n"
        f"Wrote {model_path}"
    )


def _train_from_feedback(config: "Config", area_name: str | None, model_path: Path) -> None:
    from hubbub.services.classifier.training import feedback, reports

    with open_area_store(config, area_name) as (area, db):
        result = feedback.refit_from_store(db, area, model_path.stem)
    result.model.write_file(model_path)
    if not result.is_comparable:
        click.echo(
            f"Cannot compare the models: the earlier {result.train_count} labels and the later "
            f"{result.test_count} must each include events and non-events.\n"
            f"Wrote {model_path}, fitted on all the labels and not tested."
        )
        return
    click.echo(f"{reports.report_refit(result)}\n\nWrote {model_path}, fitted on all the labels.")
    if result.is_better:
        click.echo(f"It is better than the current model. To use it: hubbub model use {model_path}")
    else:
        click.echo("It is no better than the current model; more labels may help.")
