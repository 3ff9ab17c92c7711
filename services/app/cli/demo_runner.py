"""The batch and live modes of `hubbub demo`, both on a simulated city."""

import asyncio
import socket
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import polars as pl

from hubbub.config.area import Area
from hubbub.services.app.runtime.classifier_process import start_classifier_process
from hubbub.services.simulator.city import CitySimulator
from hubbub.services.simulator.plan import SimulationPlan
from hubbub.services.simulator.streets import write_streets
from hubbub.times import format_rfc3339

AREA_NAME = "simulated-city"
LOOPBACK, DEFAULT_PORT = "127.0.0.1", 8080
REPLAY_START = (1, 17)  # (day index, local hour); earlier posts are loaded at once as history


def run_batch_demo(seed: int, output_directory: Path) -> None:
    """Simulate a city, detect its events and print the score. Write to `output_directory`."""
    from hubbub.services.app.api.reading import open_posts
    from hubbub.services.app.cli.detection_output import detect_and_print
    from hubbub.services.simulator.scoring import score_files

    output_directory.mkdir(parents=True, exist_ok=True)
    posts_path = output_directory / "posts.csv"
    truth_path = output_directory / "truth.json"
    events_path = output_directory / "events.geojson"
    plan = SimulationPlan(seed=seed, days=6, posts_per_day=10_000, grid=(16, 16))
    report_path = output_directory / "report.html"
    ground_truth = CitySimulator(plan).write_files(posts_path, truth_path)
    click.echo(
        f"Simulated {ground_truth.posts:,} posts, with {len(ground_truth.events)} planted events.\n"
    )
    with (
        start_classifier_process() as classifier_process,
        open_posts([posts_path], timezone=plan.timezone) as post_file,
    ):
        detect_and_print(
            post_file,
            _create_area(plan, output_directory),
            classifier_process,
            [events_path],
            [report_path],
        )
    score = score_files(events_path, truth_path)
    click.echo(f"\nAgainst what was planted, from the fourth day on:\n{score.format_summary()}")
    click.echo(f"\nSee the map: {report_path.resolve().as_uri()}")


def run_live_demo(seed: int, port: int | None, speed: int) -> None:
    """Serve the map on `port` while a simulated city replays at `speed` times real time."""
    from hubbub.config.deployment import Config
    from hubbub.config.network import Listeners
    from hubbub.services.app.runtime.embedded import run_embedded
    from hubbub.serving.listeners import bound_addresses

    def print_banner() -> None:
        click.echo(f"A simulated city is replaying at {speed} times real time. Ctrl-C stops it.")
        click.echo(f"See the map: http://{bound_addresses['query_http']}")

    plan = SimulationPlan(seed=seed, days=7, posts_per_day=6000, grid=(16, 16), events_per_day=16)
    listen = dict.fromkeys(Listeners.model_fields, f"{LOOPBACK}:0")
    listen["query_http"] = f"{LOOPBACK}:{_select_port(port)}"
    with TemporaryDirectory(prefix="hubbub-") as directory:
        history_path, replay_path = _write_split_posts(plan, Path(directory))
        sources = {
            "history": {"kind": "file", "paths": [history_path]},
            "replay": {"kind": "file", "paths": [replay_path], "speed": speed},
        }
        areas = {AREA_NAME: _create_area(plan, Path(directory))}
        settings = {"areas": areas, "sources": sources, "listen": listen, "data": directory}
        asyncio.run(run_embedded(Config.model_validate(settings), print_banner))


def _create_area(plan: SimulationPlan, directory: Path) -> Area:
    """Write the city's streets to `directory`, and return an area with them as its gazetteer."""
    write_streets(plan, directory / "streets.osm")
    return plan.create_area(name=AREA_NAME, gazetteer=directory / "streets.osm")


def _write_split_posts(plan: SimulationPlan, directory: Path) -> tuple[Path, Path]:
    """Write the posts before and after `REPLAY_START` to two files, and return their paths."""
    history_path, replay_path = directory / "history.csv", directory / "replay.csv"
    CitySimulator(plan).write_files(replay_path)
    posts = pl.read_csv(replay_path.read_bytes(), infer_schema=False)
    is_history = pl.col("time") < format_rfc3339(plan.get_timestamp(*REPLAY_START))
    posts.filter(is_history).write_csv(history_path)
    posts.filter(~is_history).write_csv(replay_path)
    return history_path, replay_path


def _select_port(requested_port: int | None) -> int:
    """Return `requested_port`. If it is None, return `DEFAULT_PORT`, or 0 if that is in use."""
    port = DEFAULT_PORT if requested_port is None else requested_port
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError:
        if requested_port is not None:
            raise click.UsageError(f"port {port} is in use; specify another --port") from None
        return 0
    return port
