"""Tables of budgets and spending.

A *subject* is whoever spends: the hash of a user, a thread or an operation, or one shard of the total for everyone.
"""

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, SmallInteger, Table

from langgraph_memory.db.schema.core import metadata
from langgraph_memory.db.sql import Json, Serial, Str

COUNTS = ("input_tokens", "output_tokens", "model_calls", "embedding_calls", "input_chars")
AMOUNTS = (*COUNTS, "nano_usd", "priced_calls")
DETAILS = (
    "cached_tokens",
    "cache_write_tokens",
    "cache_write_1h_tokens",
    "reasoning_tokens",
)  # known only once reported
STAGES = ("reserved", "reported", "unsettled")
KEPT = {"reserved": AMOUNTS, "reported": (*AMOUNTS, *DETAILS), "unsettled": AMOUNTS}
MEASURES = ("model_calls", "embedding_calls", "input_chars", "output_tokens", "tokens", "usd")
RATES = ("input", "output", "cached", "cache_write")

budgets = Table(
    "lgm_budgets",
    metadata,
    Column("name", Str, primary_key=True),
    Column("per", Str, nullable=False),
    Column("period", Str),
    Column("covers", Str, nullable=False),
    *(Column(measure, BigInteger) for measure in MEASURES[:-1]),
    Column("usd", Double),
    sqlite_with_rowid=False,
)

prices = Table(
    "lgm_prices",  # those that the application gave, in dollars for a million tokens
    metadata,
    Column("model", Str, primary_key=True),
    *(Column(rate, Double, nullable=False) for rate in RATES),
    sqlite_with_rowid=False,
)

spending = Table(
    "lgm_spending",  # running totals; a period's row starts again with the first call of the next period
    metadata,
    Column("subject", BigInteger, primary_key=True),
    Column("span", SmallInteger, primary_key=True),  # all time, month, day or hour; or all time, by model
    Column("purpose", Str, primary_key=True),  # in a total by model, the model's name
    Column("start", BigInteger, nullable=False),
    *(
        Column(f"{stage}_{amount}", BigInteger, nullable=False, server_default="0")
        for stage in STAGES
        for amount in KEPT[stage]
    ),
    sqlite_with_rowid=False,
)

grants = Table(
    "lgm_grants",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("budget", Str, nullable=False),
    Column("subject", BigInteger, nullable=False),
    Column("at", Double, nullable=False),
    *(Column(measure, BigInteger, nullable=False) for measure in MEASURES[:-1]),
    Column("usd", Double, nullable=False, server_default="0"),
    Index("lgm_grants_by_subject", "budget", "subject", "at"),
)

questions = Table(
    "lgm_budget_questions",  # interrupts that asked for more budget, so that each answer is applied once
    metadata,
    Column("id", Str, primary_key=True),
    Column("question", Json, nullable=False),
    Column("answered", Boolean, nullable=False),
    sqlite_with_rowid=False,
)
