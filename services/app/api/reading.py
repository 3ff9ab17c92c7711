"""Reads posts with the options that the commands and the Python API share."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

from hubbub.config.validation import validate_options
from hubbub.services.collector.files.inputs import Input
from hubbub.services.collector.files.reader import PostFile, ReadOptions, read_posts


def open_posts(
    inputs: Sequence[Input], *, pseudonymise: bool = True, **options: Any
) -> AbstractContextManager[PostFile]:
    """Read `inputs`. `options` are fields of `ReadOptions`."""
    read_options = validate_options(ReadOptions, options)
    if not pseudonymise:
        read_options = read_options.model_copy(update={"pseudonym_key": None})
    return read_posts(inputs, read_options)
