"""A model's `pricing`, and `token_budget`. The keys are DeerFlow's, and docs/costs.md describes them."""

from decimal import Decimal
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from sika.config.section import Count, Section

_PerMillion = Annotated[Decimal, Field(ge=0, le=10**7)]
_Currency = Annotated[str, Field(pattern="^[A-Z]{3}$"), BeforeValidator(lambda code: str(code).upper())]
_Fraction = Annotated[float, Field(ge=0, le=1)]


class Pricing(Section):
    """What a million tokens cost. Cached tokens with no price of their own cost as much as other input."""

    currency: _Currency = "USD"
    input_per_million: _PerMillion | None = None
    output_per_million: _PerMillion | None = None
    input_cache_hit_per_million: _PerMillion | None = None
    input_cache_write_per_million: _PerMillion | None = None

    @model_validator(mode="after")
    def _require_both(self) -> Self:
        # A block with neither is let through, since 0.1.0 took any keys here. It sets no price.
        if (self.input_per_million is None) != (self.output_per_million is None):
            raise ValueError("give both `input_per_million` and `output_per_million`")
        return self


class TokenBudgetSettings(Section):
    """A cap on the tokens of each run. The thresholds are fractions of each maximum."""

    enabled: bool = False
    max_tokens: Count = 200_000
    max_input_tokens: Count | None = None
    max_output_tokens: Count | None = None
    warn_threshold: _Fraction = 0.8
    hard_stop_threshold: _Fraction = 1

    @model_validator(mode="after")
    def _require_warning_first(self) -> Self:
        if self.warn_threshold > self.hard_stop_threshold:
            raise ValueError("`warn_threshold` may not be above `hard_stop_threshold`")
        return self
