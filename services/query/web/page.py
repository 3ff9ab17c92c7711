"""The HTML documents of the live page and the report, with their content security policies."""

import base64
import gzip
import hashlib
import json
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from string import Template
from typing import Any, NamedTuple

from hubbub.services.query.errors import UnavailableError

BUNDLE_DIRECTORY = Path(__file__).parent / "bundle"


class MissingBundleError(UnavailableError):
    def __init__(self) -> None:
        super().__init__("the front end is not built; run `make frontend` in the source tree")


class Document(NamedTuple):
    html: str
    policy: str  # the Content-Security-Policy, also embedded in `html`


class Bundle:
    """The files that esbuild wrote, read once."""

    def __init__(self) -> None:
        if not (BUNDLE_DIRECTORY / "live.js").exists():
            raise MissingBundleError
        self.files = {path.name: path.read_bytes() for path in sorted(BUNDLE_DIRECTORY.iterdir())}
        self._compressed_files: dict[str, bytes] = {}

    @cached_property
    def version(self) -> str:
        """A digest of the content. It is a part of each URL, so browsers may cache them forever."""
        return hashlib.sha256(b"".join(self.files.values())).hexdigest()[:16]

    def get_text(self, name: str) -> str:
        return self.files[name].decode()

    def get_compressed(self, name: str) -> bytes:
        if name not in self._compressed_files:
            self._compressed_files[name] = gzip.compress(self.files[name], 6)
        return self._compressed_files[name]


def build_live_page(bundle: Bundle, map_origins: Iterable[str]) -> Document:
    """Return the page that reads the API. It may connect only to itself and `map_origins`."""
    origins, prefix = " ".join(map_origins), f"static/{bundle.version}/"
    shared_chunks = (name for name in bundle.files if name.startswith("chunk-"))
    preloads = "".join(f'<link rel="modulepreload" href="{prefix}{n}">\n' for n in shared_chunks)
    return _build_document(
        bundle,
        f'{preloads}<script type="module" src="{prefix}live.js"></script>',
        "script-src 'self'",
        "worker-src 'self'",
        f"connect-src 'self' {origins}",
        "img-src data: blob: https:",
    )


def build_report_page(data: dict[str, Any]) -> Document:
    """Return a self-contained page that shows `data`. It may connect to no origin."""
    bundle = Bundle()
    script = bundle.get_text("report.js")
    data = data | {
        "worker": bundle.get_text("worker.js"),
        "licenses": bundle.get_text("licenses.txt"),
    }
    # Escape "<", so that `data` cannot close its script element.
    data_json = json.dumps(data, separators=(",", ":"), ensure_ascii=False).replace("<", "\\u003c")
    return _build_document(
        bundle,
        f'<script id="data" type="application/json">{data_json}</script>\n'
        f'<script type="module">{script}</script>',
        f"script-src {_compute_csp_hash(script)}",
        "worker-src blob:",
        "connect-src blob:",
        "img-src data: https:",
    )


def _build_document(bundle: Bundle, scripts: str, *extra_directives: str) -> Document:
    style = bundle.get_text("page.css")
    policy = "; ".join(
        [
            "default-src 'none'",
            f"style-src {_compute_csp_hash(style)}",
            *map(str.strip, extra_directives),
            "base-uri 'none'",
            "form-action 'none'",
            "require-trusted-types-for 'script'",
            "trusted-types hubbub-map",
        ]
    )
    template = Template(bundle.get_text("page.html"))
    return Document(template.substitute(policy=policy, style=style, scripts=scripts), policy)


def _compute_csp_hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
