from pathlib import Path

import click

from hubbub.services.app.cli.options import INPUT_FILE


@click.command()
@click.argument("file", type=INPUT_FILE)
@click.option(
    "--truth", type=INPUT_FILE, help="Score a run of `detect` against this simulated truth."
)
@click.option(
    "--warm-up",
    metavar="DAYS",
    type=click.FloatRange(0, 3660),
    default=3,
    show_default=True,
    help="Initial days to exclude from the --truth score.",
)
@click.option("--model", type=INPUT_FILE, help="Score this model on FILE's candidates.")
@click.option("--test", type=INPUT_FILE, help="Fit on FILE's candidates, and score on these.")
@click.option("--later", is_flag=True, help="Fit on the earlier 70%, and score on the rest.")
@click.option(
    "--seed", type=click.IntRange(0, 10**9), default=0, help="The seed of the fold shuffle."
)
@click.option(
    "--repeats", type=click.IntRange(1, 100), default=1, help="The number of shuffles to average."
)
def command(
    file: Path,
    truth: Path | None,
    warm_up: float,
    model: Path | None,
    test: Path | None,
    later: bool,
    seed: int,
    repeats: int,
) -> None:
    """Score classifiers, or a detection run against its truth.

    With no option, every learner is cross-validated in 10 folds, as in the paper's Table 3.

    \b
    Examples:
      hubbub evaluate candidates.csv
      hubbub evaluate this_week.csv --test next_week.csv
      hubbub evaluate events.geojson --truth truth.json
    """
    if sum(map(bool, (truth, model, test, later))) > 1:
        raise click.UsageError("specify only one of --truth, --model, --test and --later")
    if truth:
        from hubbub.services.simulator.scoring import score_files

        click.echo(score_files(file, truth, warm_up).format_summary())
        return

    from hubbub.services.classifier.model import read_model
    from hubbub.services.classifier.training import evaluation, reports
    from hubbub.services.classifier.training.examples import read_examples

    examples = read_examples(file)
    if model:
        click.echo(reports.report_model(read_model(model), examples))
    elif test:
        click.echo(reports.report_holdout(examples, read_examples(test)))
    elif later:
        click.echo(reports.report_holdout(*evaluation.split_by_time(examples)))
    else:
        click.echo(
            "\n\n".join(reports.report_cross_validation(examples, range(seed, seed + repeats)))
        )
