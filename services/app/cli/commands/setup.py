from typing import TYPE_CHECKING

import click

from hubbub.services.app.cli.options import pass_config
from hubbub.services.app.cli.terminal import silence_kafka_logs

if TYPE_CHECKING:
    from hubbub.config.deployment import Config


@click.command("setup")
@click.option(
    "--rebuild",
    metavar="AREA",
    multiple=True,
    help="Count the area's stored posts again, after a change to its cells, tick, shards, window, "
    "method or time zone. Stop the services first.",
)
@pass_config
def command(config: "Config", rebuild: tuple[str, ...]) -> None:
    """Migrate the store and create the Kafka topics. Safe to repeat.

    With the embedded store there are no topics, and `hubbub up` migrates by itself.

    \b
    Examples:
      hubbub setup
      hubbub setup --rebuild nyc
    """
    import asyncio

    from hubbub.services.app.admin.setup import set_up_deployment

    silence_kafka_logs()
    asyncio.run(set_up_deployment(config, rebuild, click.echo))
