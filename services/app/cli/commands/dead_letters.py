from typing import TYPE_CHECKING, BinaryIO

import click

from hubbub.services.app.cli.options import pass_config
from hubbub.services.app.cli.terminal import silence_kafka_logs

if TYPE_CHECKING:
    from hubbub.config.deployment import Config

ROW_FORMAT = "{:>6}  {:<12}  {:<24}  {:<17}  {:>8}  {}"


@click.group("dead-letters")
def command() -> None:
    """Inspect and replay records that a service set aside.

    \b
    Examples:
      hubbub dead-letters list
      hubbub dead-letters replay 4 7
    """
    silence_kafka_logs()


@command.command("list")
@pass_config
def list_dead_letters(config: "Config") -> None:
    """List each dead letter's origin and rejection reason.

    \b
    Example:
      hubbub dead-letters list
    """
    from hubbub.services.app.runtime.stores import open_store
    from hubbub.store import dead_letters

    with open_store(config, allow_migration=False) as engine, engine.connect() as db:
        letters = dead_letters.list_letters(db)
    header = ("NUMBER", "AREA", "TOPIC/PARTITION@OFFSET", "STEP", "BYTES", "REASON")
    click.echo(ROW_FORMAT.format(*header))
    for letter in letters:
        origin = f"{letter.topic}/{letter.partition}@{letter.offset}"
        area = letter.area if letter.area.isprintable() else repr(letter.area)
        row = (letter.number, area, origin, letter.stage, letter.size, letter.reason)
        click.echo(ROW_FORMAT.format(*row))


@command.command("save")
@click.argument("number", type=click.IntRange(0, 2**62))
@click.argument("file", type=click.File("wb", lazy=True))
@pass_config
def save_dead_letter(config: "Config", number: int, file: BinaryIO) -> None:
    """Write the payload of dead letter NUMBER to FILE.

    \b
    Example:
      hubbub dead-letters save 4 record.bin
    """
    from hubbub.services.app.admin.dead_letters import load_dead_letter
    from hubbub.services.app.runtime.stores import open_store

    with open_store(config, allow_migration=False) as engine:
        file.write(load_dead_letter(engine, number).value)


@command.command("replay")
@click.argument("numbers", type=click.IntRange(0, 2**62), nargs=-1)
@pass_config
def replay_dead_letters(config: "Config", numbers: tuple[int, ...]) -> None:
    """Republish the dead letters NUMBERS (default: all) that are now valid.

    \b
    Example, after adding an area that was unknown:
      hubbub dead-letters replay
    """
    import asyncio

    from hubbub.services.app.admin import dead_letters
    from hubbub.services.app.runtime.stores import open_store

    async def replay_and_print() -> None:
        with open_store(config, allow_migration=False) as engine:
            async for number, outcome in dead_letters.replay_dead_letters(config, engine, numbers):
                click.echo(f"{number}: {outcome}")

    asyncio.run(replay_and_print())
