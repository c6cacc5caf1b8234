"""What a model call costs: by the model's `pricing`, or else by the list that comes with genai-prices.

An entry of usage gets a `currency`, and a `cost` in billionths of it, so that sums are exact. With no known
price its currency is empty. Amounts in different currencies are never added up.
"""

import asyncio
import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from functools import cache
from importlib import import_module
from typing import Self

from sika.config.settings import ModelSettings
from sika.config.spending import Pricing
from sika.models.providers import base_url_of
from sika.storage.records import Json, now

BILLION = 10**9
# In the metadata of a configured model's calls: its `name`. Clients cannot set keys that begin like this.
NAME_KEY = "__sika_model"

# Where the list knows a provider by another name than `served_by` or LangChain's package does.
_LISTED_AS = {"kimi": "moonshotai", "google_genai": "google", "compatible": None, "ollama": None}
# Model classes take their address from these if the config gives none.
_ADDRESS_VARIABLES = {
    "openai": ("OPENAI_API_BASE", "OPENAI_BASE_URL"),
    "anthropic": ("ANTHROPIC_API_URL", "ANTHROPIC_BASE_URL"),
}


@dataclass(frozen=True)
class Price:
    """A model's own `pricing`, or the address and the provider under which the list may have it."""

    model: str
    pricing: Pricing | None = None
    url: str | None = None
    provider: str | None = None

    @classmethod
    def of(cls, model: ModelSettings) -> Self:
        """A name alone never finds a price, since any server can offer a model under any name."""
        if model.pricing and model.pricing.input_per_million is not None:
            return cls(model.model, model.pricing)
        package = re.split("[.:]", model.use)[0].removeprefix("langchain_")
        package = "azure" if "Azure" in model.use else package
        from_environment = filter(None, map(os.environ.get, _ADDRESS_VARIABLES.get(package, ())))
        url = base_url_of(model) or next(from_environment, "")
        provider = model.served_by or ("" if url else package)
        listed_url = url if url.startswith("https://") else None
        return cls(model.model, None, listed_url, _LISTED_AS.get(provider, provider))

    @classmethod
    def of_call(cls, models: Sequence[ModelSettings], model: str, metadata: Json) -> Self:
        """Finds the price from what LangChain says of a call. A hosted graph may have made its own model."""
        by_name = (entry for entry in models if entry.name == metadata.get(NAME_KEY) and entry.model == model)
        by_model = (entry for entry in models if entry.model == model)
        if entry := next(by_name, None) or next(by_model, None):
            return cls.of(entry)
        provider = str(metadata.get("ls_provider", ""))
        return cls(model, provider=_LISTED_AS.get(provider, provider))

    @property
    def needs_list(self) -> bool:
        return bool(self.url or self.provider)

    def charged(self, entry: Json, at: datetime) -> Json:
        """Adds its cost to the usage of one call. This blocks unless `load_list` has been awaited."""
        # Providers count cached tokens as a part of the input, but a gateway's numbers may not add up.
        sent, output, read, written = (
            max(0, entry[f"{kind}_tokens"]) for kind in ("input", "output", "cached", "cache_write")
        )
        read = min(read, sent)
        counts = sent, read, min(written, sent - read), output
        if self.pricing:
            currency, cost = self.pricing.currency, _by_pricing(self.pricing, *counts)
        else:
            currency, cost = self._by_list(at, *counts)
        return entry | {"currency": currency, "cost": round(cost * BILLION)}

    def currency(self) -> str:
        """The currency of the model's calls, or "" if it has no known price. Blocks as `charged` does."""
        return self.pricing.currency if self.pricing else self._by_list(now(), 1, 0, 0, 1)[0]

    def _by_list(self, at: datetime, sent: int, read: int, written: int, output: int) -> tuple[str, Decimal]:
        places: list[Json] = [{"provider_api_url": self.url}, {"provider_id": self.provider}]
        for place in (place for place in places if any(place.values())):
            from genai_prices import Usage, calc_price

            usage = Usage(
                input_tokens=sent, cache_read_tokens=read, cache_write_tokens=written, output_tokens=output
            )
            with suppress(LookupError, ValueError):
                found = calc_price(usage, self.model, genai_request_timestamp=at, **place)
                if found.model_price.input_mtok is not None:  # The list has models with no prices, too.
                    return "USD", found.total_price
        return "", Decimal(0)


def _by_pricing(pricing: Pricing, sent: int, read: int, written: int, output: int) -> Decimal:
    usual = pricing.input_per_million or Decimal(0)
    parts = (
        (sent - read - written, usual),
        (read, pricing.input_cache_hit_per_million),
        (written, pricing.input_cache_write_per_million),
        (output, pricing.output_per_million),
    )
    return sum((count * (usual if rate is None else rate) for count, rate in parts), Decimal(0)) / 10**6


async def load_list(prices: Iterable[Price]) -> None:
    """Loads the list of prices, off the event loop, if one of these needs it. That takes no network."""
    if not _load.cache_info().currsize and any(price.needs_list for price in prices):
        await asyncio.to_thread(_load)


@cache
def _load() -> None:
    import_module("genai_prices.data_snapshot").get_snapshot()


def costs_of(entries: Iterable[Json]) -> Counter[str]:
    """Sums the costs in each currency, in billionths. Calls with no known price are left out."""
    costs = Counter[str]()
    for entry in entries:
        if entry.get("currency"):
            costs[entry["currency"]] += entry["cost"]
    return costs
