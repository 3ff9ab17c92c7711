"""Read the XML of MediaEval's Social Event Detection task, which is Flickr photo metadata."""

from collections.abc import Iterator
from typing import IO, Any
from xml.etree.ElementTree import Element, ParseError, XMLPullParser

import polars as pl

from hubbub.errors import InputError
from hubbub.tables.flattening import build_frames
from hubbub.tables.layout import (
    BLOCK_BYTES,
    MAX_NESTING,
    NESTING_LIMIT_MESSAGE,
    SIZE_LIMIT_MESSAGE,
    Layout,
    Record,
)

XML_READ_BYTES = 2**16


def read_photo_xml(stream: IO[bytes], layout: Layout) -> Iterator[pl.DataFrame]:
    try:
        yield from build_frames(map(_parse_photo_element, _iter_photo_elements(stream)))
    except (ParseError, LookupError) as error:
        raise InputError(f"not well-formed XML: {error}") from None


def _iter_photo_elements(stream: IO[bytes]) -> Iterator[Element]:
    parser: Any = XMLPullParser(("start", "end"))
    open_elements: list[Element] = []
    pending_bytes = 0  # bytes read since the last photo element ended
    while block := stream.read(XML_READ_BYTES):
        if (pending_bytes := pending_bytes + len(block)) > BLOCK_BYTES:
            raise InputError(SIZE_LIMIT_MESSAGE)
        parser.feed(block)
        for event, element in parser.read_events():
            if event == "start":
                open_elements.append(element)
                _check_open_elements(open_elements)
                continue
            open_elements.pop()
            if len(open_elements) == 1:
                yield element
                open_elements[0].clear()
                pending_bytes = 0
    parser.close()


def _check_open_elements(open_elements: list[Element]) -> None:
    if open_elements[0].tag != "photos":
        raise InputError(
            f"XML root is <{open_elements[0].tag[:40]}>; expected MediaEval's <photos>"
        )
    if len(open_elements) > MAX_NESTING:
        raise InputError(NESTING_LIMIT_MESSAGE)


def _parse_photo_element(photo: Element) -> Record:
    location = photo.find("location")
    return {
        "id": photo.get("id"),
        "user": photo.get("username"),
        "time": photo.get("dateTaken") or photo.get("dateUploaded"),
        "lat": None if location is None else location.get("latitude"),
        "lon": None if location is None else location.get("longitude"),
        "title": photo.findtext("title"),
        "text": photo.findtext("description"),
        "tags": [tag.text for tag in photo.iter("tag")],
        "image": photo.get("photo_url"),
    }
