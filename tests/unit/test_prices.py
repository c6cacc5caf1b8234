"""Where a model's price comes from."""

import pytest
from pydantic import ValidationError

from sika.config.settings import ModelSettings
from sika.models.prices import Price
from sika.storage.records import now

CLAUDE = {"use": "langchain_anthropic:ChatAnthropic", "model": "claude-haiku-4-5"}
USED = {"input_tokens": 6000, "cached_tokens": 3000, "cache_write_tokens": 2000, "output_tokens": 100}


def price_of(**entry):
    return Price.of(ModelSettings(name="any", **entry))


@pytest.fixture(autouse=True)
def _no_addresses(monkeypatch):
    for name in ("OPENAI_API_BASE", "OPENAI_BASE_URL", "ANTHROPIC_API_URL", "ANTHROPIC_BASE_URL"):
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize(
    ("entry", "currency"),
    [
        ({"model": "gpt-4o"}, "USD"),
        ({"model": "gpt-4o", "pricing": {"note": "as 0.1.0 allowed"}}, "USD"),
        ({"model": "gpt-4o", "base_url": "https://gateway.example/v1"}, ""),
        ({"model": "gpt-4o", "base_url": "https://gateway.example/v1", "served_by": "openai"}, "USD"),
        ({"model": "deepseek-chat", "base_url": "https://api.deepseek.com/v1"}, "USD"),
        ({"model": "gemini-2.5-flash", "use": "langchain_google_genai:ChatGoogleGenerativeAI"}, "USD"),
        ({"model": "deepseek-r1", "use": "langchain_ollama:ChatOllama"}, ""),
        ({"model": "no-such-model"}, ""),
        ({"model": "mine", "pricing": {"input_per_million": 0, "output_per_million": 0}}, "USD"),
    ],
)
def test_the_list_is_asked_only_about_a_provider_that_it_knows(entry, currency):
    assert price_of(**entry).currency() == currency


def test_an_address_from_the_environment_counts(monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "https://gateway.example/v1")
    assert price_of(model="gpt-4o").currency() == ""


def test_the_list_prices_reads_and_writes_of_the_cache():
    """Anthropic asks $1 for a million tokens of input, $0.10 read, $1.25 written, and $5 of output."""
    assert price_of(**CLAUDE).charged(USED, now())["cost"] == (1000 + 300 + 2500 + 500) * 1000


def test_more_cached_tokens_than_input_cannot_lower_a_cost():
    assert price_of(**CLAUDE).charged(USED | {"input_tokens": 1000}, now())["cost"] == (100 + 500) * 1000


@pytest.mark.parametrize(
    "change", [{"input_per_million": None}, {"output_per_million": -1}, {"currency": "dollars"}]
)
def test_bad_pricing_is_refused(change):
    with pytest.raises(ValidationError, match=next(iter(change))):
        price_of(model="mine", pricing={"input_per_million": 1, "output_per_million": 2} | change)
