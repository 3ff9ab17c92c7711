"""Conversion of Pydantic validation errors into one-line `InputError`s that name the setting."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from hubbub.errors import InputError

Model = TypeVar("Model", bound=BaseModel)

NAME_PATTERN = r"^[a-z0-9][a-z0-9_-]{0,62}$"
# By error type, for those whose message describes Pydantic rather than the setting.
_CAUSES = {
    "extra_forbidden": "unknown setting",
    "tuple_type": "expected a list in square brackets",
    "union_tag_not_found": "kind is required",
    "union_tag_invalid": "unknown kind {tag!r}; expected one of {expected_tags}",
}


def validate_settings(
    model: type[Model], values: Mapping[str, Any], format_setting: Callable[[str], str] = str
) -> Model:
    """Validate `values` as `model`. `format_setting` formats a dotted path for error messages."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        first_error = error.errors()[0]
        path = ".".join(str(key) for key in first_error["loc"] if key != "[key]")
        cause = _format_cause(first_error)
        raise InputError(f"{format_setting(path)}: {cause}" if path else cause) from None


def _format_cause(error: Mapping[str, Any]) -> str:
    context = error.get("ctx", {})
    if context.get("pattern") == NAME_PATTERN:
        return "expected a name such as new-york: up to 63 lower-case letters, digits, _ and -"
    if error["type"] in _CAUSES:
        return _CAUSES[error["type"]].format_map(context)
    return error["msg"].removeprefix("Value error, ")


def format_as_option(path: str) -> str:
    """Return the command-line option for the dotted setting `path`."""
    name = path.partition(".")[0]
    return "--column" if name == "columns" else f"--{name.replace('_', '-')}"


def validate_options(
    model: type[Model],
    options: Mapping[str, Any],
    format_setting: Callable[[str], str] = format_as_option,
) -> Model:
    """Validate a command's `options` as `model`. An option that is None takes its default."""
    values = {name: value for name, value in options.items() if value is not None}
    return validate_settings(model, values, format_setting)
