"""Fifty requests with a loop of twenty statements, traced by OpenTelemetry's own SDK."""

import sqlite3

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.instrumentation.sqlite3 import SQLite3Instrumentor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
trace.set_tracer_provider(provider)
SQLite3Instrumentor().instrument()

cursor = sqlite3.connect(":memory:").cursor()
for _ in range(50):
    with trace.get_tracer("shop").start_as_current_span("GET /orders", kind=trace.SpanKind.SERVER):
        for customer in range(20):
            cursor.execute(f"SELECT {customer} AS id, 'hunter2' AS name")
provider.shutdown()
