import ast
from importlib import import_module
from importlib.util import resolve_name
from pathlib import Path
from typing import get_args

import pytest

from hubbub.config.sources import SourceKinds
from hubbub.services.collector import sources

MODULE_PATHS = sorted(Path(sources.__file__).parent.glob("*.py"))
ALLOWED_PREFIXES = tuple(
    f"hubbub.services.collector.{name}."
    for name in ("batch", "fields", "platforms", "sources", "steady_clock")
)


def iter_imported_names(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), sources.__name__)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def test_every_feed_kind_has_connector_module():
    settings_types = get_args(SourceKinds)
    kinds = {get_args(cls.model_fields["kind"].annotation)[0] for cls in settings_types}
    for kind in kinds - {"file", "push"}:
        assert callable(import_module(f"{sources.__name__}.{kind}").create_connector)


@pytest.mark.parametrize("path", MODULE_PATHS, ids=lambda path: path.stem)
def test_connector_imports_only_shared_batch_and_field_parsing(path):
    service_imports = [n for n in iter_imported_names(path) if n.startswith("hubbub.services")]
    assert [name for name in service_imports if not f"{name}.".startswith(ALLOWED_PREFIXES)] == []
