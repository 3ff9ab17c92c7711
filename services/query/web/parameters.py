"""Converts HTTP parameters and bodies to the request messages of the protos."""

import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.json_format import ParseDict, ParseError
from google.protobuf.message import Message

from hubbub.services.query.errors import check_argument
from hubbub.services.query.rpcs import Rpc
from hubbub.serving.errors import CallError
from hubbub.serving.openapi import BOOLEAN, STRING, Schema, describe_field
from hubbub.v1.events_pb2 import Category, EventState, TriageStatus

Request = TypeVar("Request", bound=Message)


def _create_float_parser(*names: str) -> Callable[[str], Any]:
    return lambda text: dict(zip(names, map(float, text.split(",")), strict=True))


def _create_enum_parser(enum: Any) -> tuple[Callable[[str], Any], str]:
    prefix = enum.Name(0).removesuffix("UNSPECIFIED")
    names = ", ".join(name.removeprefix(prefix).lower() for name in enum.keys()[1:])

    def parse_values(text: str) -> list[int]:
        return [
            enum.Value(prefix + n.strip().upper().removeprefix(prefix)) for n in text.split(",")
        ]

    return parse_values, f"any of {names}"


# Parameters that need a custom parser: (proto field, parser, expected format).
PARAMETER_PARSERS: dict[str, tuple[str, Callable[[str], Any], str]] = {
    "bbox": (
        "box",
        _create_float_parser("south", "west", "north", "east"),
        "SOUTH,WEST,NORTH,EAST",
    ),
    "near": ("circle", _create_float_parser("lat", "lon", "radius_metres"), "LAT,LON,METRES"),
    "point": ("point", _create_float_parser("lat", "lon"), "LAT,LON"),
    "category": ("categories", *_create_enum_parser(Category)),
    "state": ("states", *_create_enum_parser(EventState)),
    "triage": ("triage_statuses", *_create_enum_parser(TriageStatus)),
    "kind": ("kinds", lambda text: text.split(","), "kinds separated by commas"),
    "order": ("order", lambda text: f"EVENT_ORDER_{text.upper()}", "start_time or severity"),
    **{
        name: (name, {"true": True, "false": False}.__getitem__, "true or false")
        for name in ("full", "recurring", "posts", "past_revisions")
    },
}
REPEATABLE_PARAMETERS = ("category", "state", "kind", "triage")
TIME_FORMAT_HINT = "a time such as 2025-10-28T18:30:00Z"


def parse_request(request_type: type[Request], parameters: Iterable[tuple[str, str]]) -> Request:
    """Build a `request_type`. Filter fields are top-level parameters; empty values are ignored."""
    values: dict[str, str] = {}
    for name, text in parameters:
        if text and name != "access_token":
            check_argument(
                name in REPEATABLE_PARAMETERS or name not in values,
                f"duplicate parameter {name!r}",
                name,
            )
            values[name] = f"{values[name]},{text}" if name in values else text
    for first, second in (("bbox", "near"), ("cell", "point")):
        check_argument(
            not {first, second} <= values.keys(), f"{first} and {second} are mutually exclusive"
        )
    request = request_type()
    for name, text in values.items():
        _set_field(request, name, text)
    return request


def parse_body(rpc: Rpc, body: bytes, path_values: Mapping[str, str]) -> Message:
    """Build the request of `rpc` from a JSON `body` and the parameters in the route's path."""
    try:
        values = json.loads(body or "{}")
        check_argument(isinstance(values, dict), "expected a JSON object")
        request = ParseDict(values, rpc.request_type())
    except (ParseError, ValueError, RecursionError) as error:
        raise CallError(f"invalid body: {str(error).splitlines()[0]}") from None
    for key in rpc.required_keys:
        check_argument(key in values, f"the body lacks {key!r}", key)
    for name, text in path_values.items():
        _set_field(request, name, text)
    return request


def describe_parameters(request: Descriptor) -> dict[str, Schema]:
    """Return the JSON schema of each query parameter that `parse_request` accepts."""
    filter_type = getattr(request.fields_by_name.get("filter"), "message_type", None)
    fields = [*request.fields, *(filter_type.fields if filter_type else ())]
    schemas = {
        field.name: describe_field(field, {})
        for field in fields
        if _is_scalar_field(field) or field.name.endswith("_time")
    }
    for name, (field_name, _, expected_format) in PARAMETER_PARSERS.items():
        if any(field.name == field_name for field in fields) and schemas.get(name) != BOOLEAN:
            schemas[name] = STRING | {"description": expected_format}
    return schemas


def _set_field(request: Any, name: str, text: str) -> None:
    field, parse_value, expected_format = PARAMETER_PARSERS.get(name) or (
        name,
        str,
        TIME_FORMAT_HINT if name.endswith("_time") else "",
    )
    messages = (request, getattr(request, "filter", request))
    target: Any = next(
        (message for message in messages if field in message.DESCRIPTOR.fields_by_name), None
    )
    descriptor = target and target.DESCRIPTOR.fields_by_name[field]
    if not descriptor or not (expected_format or _is_scalar_field(descriptor)):
        raise CallError(f"unknown parameter {name!r}", name)
    try:
        ParseDict({field: parse_value(text)}, target)
    except (ParseError, ValueError, KeyError):
        raise CallError(
            f"invalid {name} {text!r}: expected {expected_format or 'a number'}", name
        ) from None


def _is_scalar_field(field: FieldDescriptor) -> bool:
    return not field.message_type and not field.is_repeated
