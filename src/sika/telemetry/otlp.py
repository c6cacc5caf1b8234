"""Sends spans to a collector. Importing this takes the `otel` extra."""

from importlib.metadata import version

from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Span, SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.sampling import ParentBased, TraceIdRatioBased

from sika.config.settings import OtelSettings

_PATH = "/v1/traces"
# A collector that is down holds up a shutdown for about this long.
_EXPORT_SECONDS = 3


class _HideQueries(SpanProcessor):
    """Redacts URL queries: set-up and sign-on links carry secrets there, and a search a user's text."""

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        if "url.query" in (span.attributes or ()):
            span.set_attribute("url.query", "REDACTED")


def provider_for(settings: OtelSettings) -> TracerProvider:
    """Builds a tracer provider that samples spans, and exports them in batches over OTLP/HTTP."""
    provider = TracerProvider(
        sampler=ParentBased(TraceIdRatioBased(settings.sample_ratio)),
        resource=Resource.create({"service.name": settings.service_name, "service.version": version("sika")}),
        shutdown_on_exit=False,
    )
    exporter = OTLPSpanExporter(
        endpoint=str(settings.endpoint).rstrip("/").removesuffix(_PATH) + _PATH,
        headers={name: value.get_secret_value() for name, value in settings.headers.items()},
        timeout=_EXPORT_SECONDS,
    )
    provider.add_span_processor(_HideQueries())
    provider.add_span_processor(BatchSpanProcessor(exporter))
    return provider
