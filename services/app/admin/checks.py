"""Runs one diagnostic check, and converts its outcome to a result."""

from collections.abc import Callable, Generator
from typing import Any, Literal, NamedTuple

from hubbub.errors import InputError


class CheckResult(NamedTuple):
    status: Literal["ok", "note", "FAULT"]
    subject: str
    message: str


class CheckWarning(Exception):
    """A condition that is reported but may be intentional, so it does not fail the check."""


def run_check(
    subject: str, check: Callable[..., str], *arguments: Any
) -> Generator[CheckResult, None, bool]:
    """Yield the result of `check(*arguments)`. Return False if its status is FAULT."""
    try:
        result = CheckResult("ok", subject, check(*arguments))
    except CheckWarning as warning:
        result = CheckResult("note", subject, str(warning))
    except InputError as error:
        result = CheckResult("FAULT", subject, str(error))
    except OSError as error:
        result = CheckResult("FAULT", subject, f"{error}; check the path and its permissions")
    yield result
    return result.status != "FAULT"
