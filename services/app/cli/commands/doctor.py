from typing import TYPE_CHECKING

import click

from hubbub.services.app.cli.options import pass_config
from hubbub.services.app.cli.terminal import silence_kafka_logs

if TYPE_CHECKING:
    from hubbub.config.deployment import Config

STATUS_COLORS = {"ok": "green", "note": "yellow", "FAULT": "red"}


@click.command("doctor")
@pass_config
def command(config: "Config") -> None:
    """Check the settings, the store and Kafka.

    It suggests a fix for each failure, changes nothing, and exits with status 1 if a check fails.

    \b
    Examples:
      hubbub doctor
      docker compose run --rm --no-deps collector doctor
    """
    from hubbub.errors import InputError
    from hubbub.services.app.admin.doctor import run_checks

    silence_kafka_logs()
    failed_checks = []
    for result in run_checks(config):
        styled_status = click.style(f"{result.status:5}", STATUS_COLORS[result.status])
        click.echo(f"{styled_status}  {result.subject:9}  {' '.join(result.message.split())}")
        if result.status == "FAULT":
            failed_checks.append(result.subject)
    if failed_checks:
        raise InputError(f"found faults in: {', '.join(failed_checks)}")
