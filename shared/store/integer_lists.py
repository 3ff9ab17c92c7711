"""`column IN list` with the list as one parameter.

SQLAlchemy rewrites a statement with an expanding parameter at each execution, which costs more than
an indexed query of a few dozen rows.
"""

from typing import Any

from sqlalchemy import ARRAY, JSON, BigInteger, Column, ColumnElement, bindparam
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

_LIST_TYPE = JSON().with_variant(ARRAY(BigInteger), "postgresql")
_TEMPLATES = {"sqlite": "{} IN (SELECT value FROM json_each({}))", "postgresql": "{} = ANY({})"}


class _InList(FunctionElement[bool]):
    inherit_cache = True


@compiles(_InList)
def _compile_in_list(element: _InList, compiler: SQLCompiler, **options: Any) -> str:
    operands = (compiler.process(clause, **options) for clause in element.clauses)
    return _TEMPLATES[compiler.dialect.name].format(*operands)


def build_list_filter(column: Column[int], parameter_name: str) -> ColumnElement[bool]:
    """Return the condition that `column` is in the list of integers bound as `parameter_name`."""
    return _InList(column, bindparam(parameter_name, type_=_LIST_TYPE))
