from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from hubbub.services.app.cli.options import OUTPUT_FILE, check_output_paths
from hubbub.services.app.cli.parameter_types import GRID


@click.command()
@click.option(
    "--out", type=OUTPUT_FILE, default="posts.csv", show_default=True, help="The posts, as CSV."
)
@click.option(
    "--truth", type=OUTPUT_FILE, help="The ground truth, as JSON.  [default: OUT.truth.json]"
)
@click.option("--seed", type=int, help="The random seed.  [default: 0]")
@click.option("--posts-per-day", type=int, help="Mean background posts.  [default: 20000]")
@click.option("--days", type=int, help="[default: 14]")
@click.option("--grid", type=GRID, help="Size in 500 m cells.  [default: 25x25]")
@click.option("--timezone", metavar="ZONE", help="[default: America/New_York]")
@click.option("--start", metavar="DATE", help="The first day.  [default: 2025-10-24]")
@click.option("--events-per-day", type=int, help="Excluding recurring shows.  [default: 8]")
@click.option("--decoys/--no-decoys", default=True, help="Surges that are not events.")
@click.option("--outage/--no-outage", default=True, help="A five-hour collection outage.")
@click.option("--text/--no-text", default=True, help="Captions.")
def command(out: Path, truth: Path | None, **options: Any) -> None:
    """Simulate a city's posts, with injected events.

    \b
    Example:
      hubbub simulate --days 10 --out city.csv --truth truth.json
    """
    from hubbub.config.validation import validate_options
    from hubbub.services.simulator.city import CitySimulator
    from hubbub.services.simulator.plan import SimulationPlan

    plan = validate_options(SimulationPlan, options)
    truth = truth or out.with_suffix(".truth.json")
    is_default = click.get_current_context().get_parameter_source("out") == ParameterSource.DEFAULT
    if is_default and out.exists() and not truth.exists():
        raise click.UsageError(f"{out} may hold real posts; pass --out {out} to overwrite it")
    check_output_paths([out, truth], inputs=(), suffixes=())
    ground_truth = CitySimulator(plan).write_files(out, truth)
    bbox_argument, grid_argument = ",".join(map(str, plan.bbox)), "x".join(map(str, plan.grid))
    click.echo(
        f"Simulated {ground_truth.posts:,} posts in {out}, "
        f"with {len(ground_truth.events):,} events and "
        f"{len(ground_truth.decoys):,} decoys listed in {truth}. To find them:\n"
        f"  hubbub detect {out} --bbox {bbox_argument} --grid {grid_argument} "
        f"--timezone {plan.timezone}"
    )
