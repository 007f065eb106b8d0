"""What a model's tokens cost: the price that the application gave, or else the one that `genai-prices` lists."""

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from langgraph_memory import providers
from langgraph_memory.budgets.values import MAX_AMOUNT, NANO, Cost

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

_LISTED_AS = {"anthropic-bedrock": "aws"}  # providers that genai-prices knows by another name than LangChain
_MOST_CHARS = 200
_GIVEN = ("input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok")  # `Rates`, as the list names them


@dataclass(frozen=True, slots=True)
class Model:
    """A chat model as the ledger knows it.

    Attributes:
        name: `provider:name`, as LangChain's traces have them, or whichever of the two is known.
        listing: The model's entry in `genai-prices`, if it has one.
    """

    name: str
    listing: "ModelInfo | None" = None

    @staticmethod
    def of(model: Any, settings: Mapping[str, Any] | None = None) -> "Model":
        """The model that a call would go to. Call this outside a transaction, since it may load the price list."""
        return Model.named(*providers.name_of(model, settings))

    @staticmethod
    @functools.lru_cache(maxsize=256)
    def named(provider: str | None, name: str | None) -> "Model":
        label = providers.valid_unicode(":".join(filter(None, (provider, name))))[:_MOST_CHARS] or "unknown"
        if not (provider and name):
            return Model(label)
        from genai_prices import Usage, calc_price

        try:
            return Model(label, calc_price(Usage(), name, provider_id=_LISTED_AS.get(provider, provider)).model)
        except LookupError:
            return Model(label)


UNKNOWN = Model("unknown")


@dataclass(frozen=True, slots=True)
class Quote:
    """The price of a call with a given input, in billionths of a dollar."""

    fixed: int
    per_output_token: Decimal

    def on(self, cost: Cost) -> Cost:
        """`cost` with its price."""
        price = self.fixed + math.ceil(self.per_output_token * cost.output_tokens)
        return replace(cost, nano_usd=min(price, MAX_AMOUNT), priced_calls=cost.model_calls)

    def output_for(self, usd: float) -> int:
        """The most output tokens that this many dollars buy, once the input is paid for."""
        return int((round(usd * NANO) - self.fixed) / self.per_output_token)


Rates = tuple[float, float, float, float]
"""A given price: dollars for a million tokens of input, of output, read from the cache, and written to it."""


def quote(model: Model, given: Rates | None, cost: Cost) -> Quote | None:
    """None if the model has no price.

    The sum is done here because `calc_price` validates a model's prices on every call, which takes longer than all the
    rest of the ledger's work. The tests compare the two for each listed model.
    """
    if given:
        rates = {name: Decimal(str(rate)) for name, rate in zip(_GIVEN, given, strict=True)}
    elif model.listing:
        rates = _listed(model.listing, cost.input_tokens)
    else:
        return None
    plain = rates.get("input_mtok", Decimal())
    write = rates.get("cache_write_mtok", plain)
    for_input = (
        (cost.input_tokens - cost.cached_tokens - cost.cache_write_tokens) * plain
        + cost.cached_tokens * rates.get("cache_read_mtok", plain)
        + (cost.cache_write_tokens - cost.cache_write_1h_tokens) * write
        + cost.cache_write_1h_tokens * rates.get("cache_write_1h_mtok", write)
    )
    fixed = for_input / 10**6 + rates.get("requests_kcount", Decimal()) / 1_000
    return Quote(math.ceil(fixed * NANO), rates.get("output_mtok", Decimal()) * NANO / 10**6)


def _listed(listing: "ModelInfo", input_tokens: int) -> dict[str, Decimal]:
    """The rates that hold now, for a prompt of this size."""
    from genai_prices.types import calc_unit_price

    prices = vars(listing.get_prices(datetime.now(UTC)))
    names = (*_GIVEN, "cache_write_1h_mtok", "requests_kcount")
    return {name: calc_unit_price(prices[name], 1, input_tokens, 1) for name in names if prices.get(name) is not None}
