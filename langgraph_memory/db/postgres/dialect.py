"""SQLAlchemy's dialect for psycopg, with two changes to how comparisons are written.

The list of an IN is sent as one array. A statement then has the same SQL for lists of every length, so it is prepared
once. And a `LongKey` column is compared in the terms of its index (see long_keys.py).
"""

from collections.abc import Callable
from typing import Any

from sqlalchemy import (
    BindParameter,
    ColumnClause,
    Dialect,
    Integer,
    ScalarSelect,
    Select,
    all_,
    any_,
    bindparam,
    cast,
    func,
    select,
)
from sqlalchemy.dialects.postgresql.psycopg import dialect as PsycopgDialect
from sqlalchemy.sql import operators
from sqlalchemy.types import UserDefinedType

from langgraph_memory.db.sql import LongKey, Str, array_of, array_of_texts


class _Array(UserDefinedType[Any]):
    cache_ok = True

    def __init__(self, item_type: Any) -> None:
        self.item_type = item_type
        self.of_texts = isinstance(item_type, Str)

    def get_col_spec(self, **options: Any) -> str:
        return "text[]" if self.of_texts else "bigint[]"

    def bind_processor(self, dialect: Dialect) -> Callable[[Any], str]:
        return array_of_texts if self.of_texts else array_of


class _Compiler(PsycopgDialect.statement_compiler):  # type: ignore[valid-type,misc]
    def visit_binary(self, binary: Any, **options: Any) -> Any:
        if binary.operator is operators.eq:
            binary = _rewrite_equality(binary)
        elif binary.operator is operators.in_op and isinstance(binary.right, ScalarSelect):
            binary = _rewrite_in_query(binary)
        elif binary.operator in (operators.in_op, operators.not_in_op):
            binary = _rewrite_in_list(binary)
        return super().visit_binary(binary, **options)


class PostgresDialect(PsycopgDialect):
    statement_compiler = _Compiler


def _is_long_key(element: Any) -> bool:
    return isinstance(element, ColumnClause) and isinstance(element.type, LongKey)


def _rewrite_equality(binary: Any) -> Any:
    if _is_long_key(binary.left) or _is_long_key(binary.right):
        return func.lgm_key(binary.left) == func.lgm_key(binary.right)
    return binary


def _rewrite_in_query(binary: Any) -> Any:
    query = binary.right.element
    if not _is_long_key(binary.left) or not isinstance(query, Select):
        return binary
    keys = query.with_only_columns(func.lgm_key(*query.selected_columns), maintain_column_froms=True)
    return func.lgm_key(binary.left).in_(keys)


def _rewrite_in_list(binary: Any) -> Any:
    items = binary.right
    if not (isinstance(items, BindParameter) and items.expanding and isinstance(items.type, Integer | Str)):
        return binary
    array_type = _Array(items.type)
    array = cast(bindparam(items.key, items.value, array_type, required=items.required), array_type)
    if binary.operator is operators.not_in_op:
        return binary.left != all_(array)
    if _is_long_key(binary.left):
        keys = select(func.lgm_key(func.unnest(array)))
        return func.lgm_key(binary.left) == any_(func.array(keys.scalar_subquery()))
    return binary.left == any_(array)
