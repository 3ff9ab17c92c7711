"""The options that configure a detection run, shared by `detect` and `explain`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from hubbub.services.app.cli.options import INPUT_FILE, add_read_options, combine_options
from hubbub.services.app.cli.parameter_types import BOX, GRID

add_detection_options = combine_options(
    add_read_options,
    click.option("--method", type=click.Choice(["default", "paper", "hourly-window"])),
    click.option("--bbox", type=BOX, help="Scan only this box, in degrees."),
    click.option("--grid", type=GRID, help="Divide the box, or the posts' extent, into cells."),
    click.option("--cell-size", metavar="METRES", help="[default: 500]"),
    click.option("--polygons", type=INPUT_FILE, help="Use a GeoJSON file's polygons as the cells."),
    click.option("--tick", metavar="MINUTES", type=int, help="1, 3 or 5.  [default: 5]"),
    click.option("--window", metavar="MINUTES", help="[default: 5 to 180 at once; paper: 15]"),
    click.option(
        "--min-users", metavar="N", help="Minimum users in a surge.  [default: 3; paper: 8]"
    ),
    click.option(
        "--false-candidates",
        metavar="N",
        help="False candidates allowed per day; higher raises recall.  [default: 120]",
    ),
    click.option(
        "--min-probability", metavar="P", help="The reporting threshold.  [default: the model's]"
    ),
    click.option("--model", type=INPUT_FILE, help="A classifier made by `hubbub train`."),
    click.option(
        "--retrospective/--no-retrospective",
        default=None,
        help="Take the baseline from the whole file.  [default: on for a file of under two days]",
    ),
    click.option("--engine", type=click.Choice(["toeplitz", "gpy"]), help="For --method paper."),
    click.option("--kernel", metavar="MODULE:FUNCTION", help="A custom kernel, for --engine gpy."),
)


def list_input_paths(files: Sequence[Path], options: dict[str, Any]) -> list[Path]:
    """Return `files` and the other paths that a run with `options` reads."""
    paths = (value for name, value in options.items() if name != "rejects")
    return [*files, *(path for path in paths if isinstance(path, Path))]
