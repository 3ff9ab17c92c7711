"""Table layout: read options, column lookup by name, and the limits that readers enforce."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from hubbub.errors import InputError

# Columns that readers add. They cannot collide with input names, which are stripped of spaces.
ROW = " row"  # one-based row number, as in a spreadsheet
ROW_ERROR = " error"  # parse error of the row; the column is absent if no row has one
DELETED_ID = " deleted"  # the id that a deletion notice names, in a row that has nothing else
INTERNAL_COLUMNS = (ROW, ROW_ERROR, DELETED_ID)

MB = 2**20
BLOCK_BYTES = 16 * MB  # read size, and therefore the maximum record size
CHUNK_ROWS = 50_000  # maximum rows per frame in row-by-row readers
MAX_COLUMNS = 2_000
MAX_NESTING = 32
MAX_COMPRESSION_RATIO = 200  # applies beyond the first 4 blocks

NESTING_LIMIT_MESSAGE = f"nested deeper than the limit of {MAX_NESTING}"

Record = Mapping[str, Any]

_ENVELOPE = r"^(?:attributes|properties|fields|payload|data|post|_source)\."
_IGNORED_NAME_PARTS = re.compile(rf"{_ENVELOPE}|(?<=.)[(\[][^()\[\]]*[)\]]|[\W_]")


def format_size_limit(byte_count: int) -> str:
    return f"a line or record is longer than the limit of {byte_count // MB} MB"


SIZE_LIMIT_MESSAGE = format_size_limit(BLOCK_BYTES)


def check_column_count(column_count: int) -> None:
    if column_count > MAX_COLUMNS:
        raise InputError(f"more columns than the limit of {MAX_COLUMNS:,}")


@lru_cache(maxsize=4096)
def normalize_name(name: str) -> str:
    """Return a key equating `User ID`, `user.id` and `data.userId`, or `Lat (deg)` and `lat`."""
    return _IGNORED_NAME_PARTS.sub("", name[:200]).casefold()


class EmptyFileError(InputError):
    def __init__(self) -> None:
        super().__init__("the file is empty")


@dataclass(frozen=True)
class Layout:
    expected_names: Collection[str] = ()  # distinguish the header from title lines
    encoding: str | None = None  # default: detected
    # Returns the records of a JSON value in a format known to the caller, otherwise None.
    extract_known_records: Callable[[Record], Iterable[Record] | None] = lambda value: None

    def count_expected_names(self, names: Iterable[str]) -> int:
        return len(self._expected_keys.intersection(map(normalize_name, names)))

    @cached_property
    def _expected_keys(self) -> set[str]:
        return set(map(normalize_name, self.expected_names))


def find_columns(
    header: Iterable[str], aliases: Mapping[str, Sequence[str]], overrides: Mapping[str, str] = {}
) -> dict[str, str]:
    """Map each field to its column in `header`, omitting fields that have none.

    `aliases` lists each field's alternative names in priority order. `overrides` is the user's
    field-to-column map and takes precedence. Only `overrides` can map two fields to one column.
    """
    names = [name for name in header if name not in INTERNAL_COLUMNS]
    by_key = {
        normalize_name(name): name for name in sorted(names, key=lambda n: n.count("."))[::-1]
    }
    columns = {
        field: name if name in names else by_key[normalize_name(name)]
        for field, name in overrides.items()
        if normalize_name(name) in by_key
    }
    for field, field_aliases in aliases.items():
        matches = (by_key.get(normalize_name(name)) for name in (field, *field_aliases))
        unused = next((name for name in matches if name and name not in columns.values()), None)
        if unused and field not in overrides:
            columns[field] = unused
    return columns


def create_missing_column_error(name: str, header: Iterable[str], hint: str = "") -> InputError:
    names = [repr(column[:40]) for column in header if column not in INTERNAL_COLUMNS]
    name_list = ", ".join(names[:20]) + (", ..." if len(names) > 20 else "")
    return InputError(f"no {name} column among {name_list}" + (hint and f"; {hint}"))
