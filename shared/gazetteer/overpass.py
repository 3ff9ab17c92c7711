"""Downloads an extract from an Overpass API server."""

import re
import tempfile
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

import numpy as np
import osmium
import requests

from hubbub.cells import project_to_metres
from hubbub.config.area import Box
from hubbub.errors import InputError
from hubbub.gazetteer.cache import MAX_XML_BYTES

DEFAULT_URL = "https://overpass-api.de/api/interpreter"
MAX_BOX_SQUARE_KM = 2500
QUERY_TIMEOUT_SECONDS = 600
READ_TIMEOUT_SECONDS = QUERY_TIMEOUT_SECONDS + 30
RETRY_DELAYS_SECONDS = (15, 30, 60)
_BUSY_STATUSES = (429, 504)  # no free slot for this client; server overloaded
_FALLBACK_HINT = "or download an extract and pass it as --gazetteer"
_SELECTORS = (
    "node[name]",
    "way[name]",
    'nw["addr:housenumber"]',
    'way[highway~"^(motorway|trunk|primary|secondary|tertiary|residential|unclassified)"]',
    'way[railway~"^(rail|light_rail|subway)$"]',
    'way[natural~"^(coastline|water|wood)$"]',
    "way[leisure=park]",
    "relation[type=multipolygon][name]",
    "relation[type=multipolygon][natural=water]",
    "relation[type=boundary][name][boundary!=administrative][boundary!=timezone]",
)

ProgressCallback = Callable[[str], None]


def build_query(bbox: Box) -> str:
    settings = (
        f"[out:xml][timeout:{QUERY_TIMEOUT_SECONDS}][bbox:{','.join(f'{v:f}' for v in bbox)}]"
    )
    return f"{settings};({';'.join(_SELECTORS)};);(._;>;);out body;"


def download_extract(bbox: Box, path: Path, url: str, report_progress: ProgressCallback) -> None:
    """Write the objects in `bbox` to the PBF file `path`. A failure leaves no file."""
    south, west, north, east = bbox
    width, height = project_to_metres(np.array(north), np.array(west + 1), south, west)
    if (square_km := width * (east - west) * height / 1e6) > MAX_BOX_SQUARE_KM:
        raise InputError(
            f"bbox covers {square_km:,.0f} km², and the limit is {MAX_BOX_SQUARE_KM:,} km²;"
            f" use a smaller bbox, {_FALLBACK_HINT}"
        )
    if not url.startswith(("http://", "https://")):
        raise InputError("the Overpass URL must start with http:// or https://")
    with tempfile.TemporaryDirectory(dir=path.parent) as directory:
        xml_path, pbf_path = Path(directory, "response.osm"), Path(directory, "extract.osm.pbf")
        _fetch_with_retries(url, build_query(bbox), xml_path, report_progress)
        try:
            with osmium.SimpleWriter(pbf_path) as writer:
                osmium.apply(xml_path, writer)
        except (RuntimeError, ValueError, osmium.InvalidLocationError) as error:
            raise InputError(f"the Overpass response is not OpenStreetMap XML: {error}") from None
        if next(iter(osmium.FileProcessor(pbf_path)), None) is None:
            raise InputError("OpenStreetMap has nothing in bbox; expected the order S,W,N,E")
        pbf_path.replace(path)


def _fetch_with_retries(
    url: str, query: str, path: Path, report_progress: ProgressCallback
) -> None:
    headers = {"User-Agent": f"hubbub/{version('hubbub')}"}
    for delay in (*RETRY_DELAYS_SECONDS, None):
        report_progress("Waiting for the Overpass server")
        try:
            with requests.post(
                url, {"data": query}, headers=headers, stream=True, timeout=READ_TIMEOUT_SECONDS
            ) as response:
                if response.ok:
                    _save_response(response, path, report_progress)
                    return
        except requests.RequestException as error:
            raise InputError(
                f"the Overpass request failed ({type(error).__name__}); try again, {_FALLBACK_HINT}"
            ) from None
        if response.status_code not in _BUSY_STATUSES or delay is None:
            raise InputError(
                f"the Overpass server returned HTTP {response.status_code}; try again later,"
                f" {_FALLBACK_HINT}"
            )
        report_progress(f"The Overpass server is busy; retrying in {delay} s")
        time.sleep(delay)


def _save_response(
    response: requests.Response, path: Path, report_progress: ProgressCallback
) -> None:
    tail = b""
    with path.open("wb") as file:
        for block in response.iter_content(1 << 20):
            file.write(block)
            tail = (tail + block)[-2000:]
            report_progress(f"Downloading the extract: {file.tell() >> 20:,} MB")
            if file.tell() > MAX_XML_BYTES:
                raise InputError(
                    f"the Overpass response exceeds the limit of {MAX_XML_BYTES >> 20:,} MB;"
                    f" use a smaller bbox, {_FALLBACK_HINT}"
                )
    # A query that exceeds its time or memory ends with a remark, under HTTP status 200.
    if remark := re.search(rb"<remark>\s*(runtime error[^<]*?)\s*</remark>", tail):
        raise InputError(
            f"the Overpass query failed ({remark[1].decode(errors='replace')!r});"
            f" use a smaller bbox, {_FALLBACK_HINT}"
        )
