"""Compiling statements once, and converting their parameters and rows.

SQLAlchemy writes the SQL and knows the types. Its own way to run a statement costs more than the database does for
most of ours, and cannot send several at once, so db/driver.py runs them instead.
"""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

from sqlalchemy import Dialect, Integer
from sqlalchemy.engine.result import SimpleResultMetaData

from langgraph_memory.db.sql import Json, Str, array_of, array_of_texts

Params = Mapping[str, Any]
_MOST_PLANS = 4_000
_dialects: dict[str, Dialect] = {}
_plans: dict[tuple[Any, ...], "Plan"] = {}


class Plan:
    """The compiled form of all statements that differ only in their values.

    Attributes:
        columns: The names of the result's columns. It is None for text that may return rows, such as a SELECT.
        simple: Whether the statement can run without SQLAlchemy's help.
        binary: Whether the result has a column of bytes.
        tables: Those of our tables that it names. It is empty if it locks rows, and so may wait for any other writer.
    """

    def __init__(self, statement: Any, dialect: Dialect, names: Sequence[str]) -> None:
        # With `for_executemany`, an INSERT does not ask for the key that it generates.
        blind = statement.is_insert and not statement.exported_columns
        compiled = statement.compile(
            dialect=dialect, column_keys=list(names), cache_key=statement._generate_cache_key(), for_executemany=blind
        )
        self._statement, self._compiled, self._dialect = statement, compiled, dialect
        self._expands = bool(compiled.post_compile_params or compiled.literal_execute_params)
        self._sql, self._order, self._writers = compiled.string, compiled.positiontup, compiled._bind_processors
        if self._expands and dialect.name == "postgresql":
            self._send_lists_as_arrays()
        self.tables = frozenset(() if " FOR UPDATE" in self._sql else re.findall(r"\blgm_\w+", self._sql))
        self._values = {name: bind.effective_value for bind, name in compiled.bind_names.items() if not bind.required}
        self._defaults = {each.key: getattr(each.default, "arg", None) for each in compiled.insert_prefetch}
        self._readers: list[tuple[int, Any]] | None = None
        self._types = [column.type.dialect_impl(dialect) for column in compiled._result_columns]
        self.binary = any(kind.python_type is bytes for kind in self._types)
        self.simple = (
            all(each.default is not None and each.default.is_scalar for each in compiled.insert_prefetch)
            and not compiled.update_prefetch
            and (compiled._ordered_columns or not self._types)
        )
        words = compiled.string.upper().split()
        self.columns: SimpleResultMetaData | None = None
        if self._types or (words[0] in ("INSERT", "UPDATE", "DELETE") and "RETURNING" not in words):
            found = compiled._result_columns
            self.columns = SimpleResultMetaData([each.keyname for each in found], [each.objects for each in found])

    def _send_lists_as_arrays(self) -> None:
        """Turn `IN (list)` into `= ANY(array)`, so that one prepared statement serves lists of every length."""
        compiled, sql = self._compiled, self._sql
        lists = {compiled.bind_names[bind]: bind.type for bind in compiled.post_compile_params}
        order, writers = [name for name in self._order if name not in lists], dict(self._writers)
        for name, kind in lists.items():
            if not isinstance(kind, Integer | Str):
                return
            order.append(name)
            writers[name], element = (array_of_texts, "text") if isinstance(kind, Str) else (array_of, "bigint")
            for operator, instead in ((" NOT IN", " <> ALL"), (" IN", " = ANY")):
                sql = sql.replace(f"{operator} (__[POSTCOMPILE_{name}])", f"{instead}(${len(order)}::{element}[])")
        if "__[POSTCOMPILE_" not in sql:
            self._sql, self._order, self._writers, self._expands = sql, order, writers, False

    def bind(self, statement: Any, params: Params) -> tuple[str, list[Any]]:
        """The SQL, and its parameters in the driver's order and types."""
        compiled = self._compiled
        if statement is self._statement:
            values = {**self._values, **params, **self._defaults}
        else:
            inline = statement._generate_cache_key().bindparams
            values = compiled.construct_params(params, inline, escape_names=False) | self._defaults
        sql, order, writers = self._sql, self._order, self._writers
        if self._expands:  # an IN list, which has one placeholder for each of its items
            state = compiled._process_parameters_for_postcompile(values)
            sql, order, values = state.statement, state.positiontup, state.parameters
            writers = {**writers, **state.processors}
        return sql, [writers[name](values[name]) if name in writers else values[name] for name in order]

    def read(self, rows: list[Any], codes: Sequence[Any]) -> list[Any]:
        """Convert the driver's rows. `codes` are its names for the columns' types."""
        if self._readers is None:
            readers = [self._reader(kind, code) for kind, code in zip(self._types, codes, strict=False)]
            self._readers = [(position, read) for position, read in enumerate(readers) if read]
        if not self._readers or not rows:
            return rows
        columns: list[Any] = list(zip(*rows, strict=True))
        for position, read in self._readers:
            columns[position] = read(columns[position])
        return list(zip(*columns, strict=True))

    def _reader(self, kind: Any, code: Any) -> Any:
        """The function that converts a column's values, if they need it. Our own types do a whole column at once."""
        if isinstance(kind, Str | Json):
            return kind.read_column
        return (read := kind.result_processor(self._dialect, code)) and partial(map, read)


def plan_of(statement: Any, dialect: Dialect, params: Params) -> Plan | None:
    """The plan for a statement, or None if SQLAlchemy must run it, as it must a CREATE TABLE."""
    names = tuple(params) if statement.is_dml else ()
    # Most statements are built at import. Their plans keep them alive, so no other object can come to have that id.
    if plan := _plans.get(own := (dialect.name, id(statement), names)):
        return plan
    shape = statement._generate_cache_key()
    if shape is None or shape.params:
        return None
    key = (dialect.name, shape.key, names)
    if (plan := _plans.get(key)) is None:
        if len(_plans) >= _MOST_PLANS:
            _plans.clear()
        plan = _plans[key] = Plan(statement, dialect, names)
        if plan.simple:
            _plans[own] = plan
    return plan if plan.simple else None


def kept_plan(statement: Any, dialect: Dialect, params: Params) -> Plan:
    """The plan for a statement that was built at import. It is found faster, by the statement's identity."""
    _dialects.setdefault(dialect.name, dialect)
    return _kept_plan(statement, dialect.name, tuple(params) if statement.is_dml else ())


@lru_cache(_MOST_PLANS)
def _kept_plan(statement: Any, dialect: str, names: tuple[str, ...]) -> Plan:
    return Plan(statement, _dialects[dialect], names)
