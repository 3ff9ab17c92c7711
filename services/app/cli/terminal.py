"""Terminal output of tables, fields and JSON. Users' text loses its control characters."""

import json
import logging
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import click

from hubbub.times import format_rfc3339


def print_json(messages: Iterable[Any]) -> None:
    from google.protobuf.json_format import MessageToDict

    for message in messages:
        click.echo(json.dumps(MessageToDict(message, preserving_proto_field_name=True)))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    from hubbub.export import strip_control_characters

    table = Table(*(Column(name, overflow="fold") for name in headings), box=None, pad_edge=False)
    table.columns[0].no_wrap = True
    for row in rows:
        for column, value in zip(table.columns, row, strict=True):
            column.justify = "right" if isinstance(value, int) else "left"
        table.add_row(*(Text(strip_control_characters(str(value))) for value in row))
    Console(width=None if sys.stdout.isatty() else 200).print(table)


def print_fields(fields: dict[str, object]) -> None:
    from hubbub.export import strip_control_characters

    for name, value in fields.items():
        if value:
            click.echo(f"{name:<11}{strip_control_characters(str(value))}")


def print_posts(posts: Iterable[Any]) -> None:
    from hubbub.export import strip_control_characters

    for post in posts:
        text = strip_control_characters(" ".join([post.title, post.text, post.url]))
        click.echo(f"  {format_rfc3339(post.post_time.seconds)}  {text}")


def format_time_range(message: Any) -> str:
    start_time, end_time = message.start_time.seconds, message.end_time.seconds
    return f"{format_rfc3339(start_time)} to {format_rfc3339(end_time)}"


def silence_kafka_logs() -> None:
    """Hide aiokafka's retry messages from a command that reports the failure itself."""
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
