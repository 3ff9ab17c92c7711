from typing import TYPE_CHECKING

import click

from hubbub.services.app.cli.options import pass_config

if TYPE_CHECKING:
    from hubbub.config.deployment import Config
    from hubbub.services.collector.preview import Preview

MAX_SHOWN_CHARACTERS = 120


@click.group("sources")
def command() -> None:
    """Try the live sources of the configuration."""


@command.command("test")
@click.argument("name")
@click.option(
    "--count", type=click.IntRange(1), default=5, show_default=True, help="Posts to show."
)
@click.option(
    "--seconds",
    type=click.FloatRange(0, min_open=True),
    default=30,
    show_default=True,
    help="How long to wait for them.",
)
@pass_config
def test_source(config: "Config", name: str, count: int, seconds: float) -> None:
    """Show a few posts of source NAME as they would be read, or what is wrong. Nothing is stored.

    \b
    Examples:
      hubbub sources test bluesky --seconds 120
    """
    import asyncio

    from rich.console import Console

    from hubbub.errors import InputError
    from hubbub.services.collector.preview import preview_source
    from hubbub.times import format_rfc3339

    with Console(stderr=True).status(f"Connecting to {name}") as status:
        preview = asyncio.run(
            preview_source(
                config, name, count, seconds, lambda p: status.update(_format_summary(p))
            )
        )
    for post in preview.posts:
        text = " ".join(f"{post['title']} {post['text']}".split())[:MAX_SHOWN_CHARACTERS]
        location = f"{post['lat']:.5f},{post['lon']:.5f} ±{post['precision']:.0f} m"
        printable_text = "".join(filter(str.isprintable, text))
        click.echo(f"{format_rfc3339(post['time'])}  {location}  {printable_text}")
    if not preview.batch_count:
        raise InputError(f"sources.{name}: no data within {seconds:g} s")
    if preview.rejection_counts and not preview.posts:
        raise InputError(f"sources.{name}: {preview.missing_column or _format_summary(preview)}")
    click.echo(_format_summary(preview))


def _format_summary(preview: "Preview") -> str:
    rejections = (
        f"{count:,} rejected: {reason}" for reason, count in preview.rejection_counts.items()
    )
    return "; ".join([f"Connected; posts read: {len(preview.posts):,}", *rejections])
