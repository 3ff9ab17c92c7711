"""The text encoding of a file. Only Unicode and Windows-1252 are read unless one is named."""

import io
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from hubbub.errors import InputError

SAMPLE_BYTES = 2**16
MAX_INVALID_FRACTION = 0.05  # of the non-ASCII bytes of damaged UTF-8
WINDOWS_1252 = "cp1252"
_UNICODE_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
# Without these candidates, chardet would report their text as Windows-1252.
_REFUSED_ENCODINGS = (
    "cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256", "gb18030", "cp932", "cp949",
)  # fmt: skip
_FIELD_SEPARATOR = re.compile(rb"[,;\t\r\n]")


class EncodingError(InputError):
    """The input is not text in `expected_encoding`. It may be in `likely_encoding`."""

    def __init__(self, expected_encoding: str, likely_encoding: str = "") -> None:
        guess = likely_encoding and f", but perhaps {likely_encoding}"
        super().__init__(f"not {expected_encoding.upper()} text{guess}; save it as UTF-8")
        self.likely_encoding = likely_encoding


def detect_encoding(stream: IO[bytes]) -> str:
    """Return the encoding that chardet finds.

    Raise `EncodingError` for a legacy encoding other than Windows-1252: that guess is unreliable.
    """
    sample = _read_sample(stream)
    if b"\0" not in sample and _is_mostly_utf8(sample):
        return "utf-8"
    import chardet

    candidates = (*_UNICODE_ENCODINGS, WINDOWS_1252, *_REFUSED_ENCODINGS)
    detection = chardet.detect(sample, include_encodings=candidates, compat_names=False)
    encoding = detection["encoding"] or "utf-8"
    if encoding in _UNICODE_ENCODINGS:
        return encoding.removesuffix("-sig")
    if sample.decode(encoding, "replace") != sample.decode(WINDOWS_1252, "replace"):
        raise EncodingError("utf-8", encoding)
    return WINDOWS_1252


def _is_mostly_utf8(sample: bytes) -> bool:
    """chardet rules out UTF-8 for one invalid byte, and would name an encoding that garbles all."""
    invalid_count = len(sample) - len(sample.decode(errors="ignore").encode())
    non_ascii_count = len(sample) - len(sample.decode("ascii", errors="ignore"))
    return invalid_count <= MAX_INVALID_FRACTION * non_ascii_count


def _read_sample(stream: IO[bytes]) -> bytes:
    """Return the non-ASCII fields of the first block that has any: the rest would outweigh them."""
    while (block := stream.read(SAMPLE_BYTES)) and block.isascii() and b"\0" not in block:
        pass
    block += stream.readline(SAMPLE_BYTES)
    stream.seek(0)
    if b"\0" in block:  # UTF-16 or UTF-32, whose characters a split would misalign
        return block
    return b"\n".join(field for field in _FIELD_SEPARATOR.split(block) if not field.isascii())


@contextmanager
def transcode_to_utf8(stream: IO[bytes], encoding: str) -> Iterator[IO[bytes]]:
    if encoding == "utf-8":
        yield stream
        return
    with io.TextIOWrapper(tempfile.TemporaryFile(), "utf-8", newline="") as copy:
        shutil.copyfileobj(io.TextIOWrapper(stream, encoding, newline=""), copy)
        copy.seek(0)
        yield copy.buffer
