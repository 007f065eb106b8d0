"""SQLAlchemy's dialect for psycopg, changed to send the list of an IN as one array.

A statement then has the same SQL for lists of every length, so it is compiled and prepared once.
"""

from collections.abc import Callable
from typing import Any

from sqlalchemy import BindParameter, Dialect, Integer, all_, any_, bindparam, cast
from sqlalchemy.dialects.postgresql.psycopg import dialect as PsycopgDialect
from sqlalchemy.sql import operators
from sqlalchemy.types import UserDefinedType

from langgraph_memory.db.sql import Str, array_of, array_of_texts


class _Array(UserDefinedType[Any]):
    cache_ok = True

    def __init__(self, of_texts: bool) -> None:
        self.of_texts = of_texts

    def get_col_spec(self, **options: Any) -> str:
        return "text[]" if self.of_texts else "bigint[]"

    def bind_processor(self, dialect: Dialect) -> Callable[[Any], str]:
        return array_of_texts if self.of_texts else array_of


class _ArrayCompiler(PsycopgDialect.statement_compiler):  # type: ignore[valid-type,misc]
    def visit_binary(self, binary: Any, **options: Any) -> Any:
        items = binary.right
        if isinstance(items, BindParameter) and items.expanding and isinstance(items.type, Integer | Str):
            array_type = _Array(of_texts=isinstance(items.type, Str))
            array = cast(bindparam(items.key, items.value, array_type, required=items.required), array_type)
            if binary.operator is operators.in_op:
                binary = binary.left == any_(array)
            elif binary.operator is operators.not_in_op:
                binary = binary.left != all_(array)
        return super().visit_binary(binary, **options)


class ArrayDialect(PsycopgDialect):
    statement_compiler = _ArrayCompiler
