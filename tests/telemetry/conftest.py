"""OpenTelemetry SDKs that last for one test. The API lets a process set each only once."""

import pytest
from opentelemetry import metrics, trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider

from gateway_model.telemetry import names
from gateway_model.telemetry.tree import TREE


class Spans(SpanProcessor):
    def __init__(self, provider):
        self.provider = provider
        self.tracer = provider.get_tracer("test")
        self.started, self.ended = [], []

    def on_start(self, span, parent_context=None):
        self.started.append(span)

    def on_end(self, span):
        self.ended.append(span)

    def named(self, prefix):
        return [span for span in self.ended if span.name.startswith(prefix)]

    def paths(self):
        """Each span with its ancestors, as `a > b > c`."""
        by_id = {span.context.span_id: span for span in self.ended}

        def path(span):
            return f"{path(by_id[span.parent.span_id])} > {span.name}" if span.parent else span.name

        return sorted(map(path, self.ended))

    def everything(self):
        return "\n".join(span.to_json() for span in self.ended)


@pytest.fixture(autouse=True)
def _no_opt_in(monkeypatch):
    monkeypatch.delenv(names.CAPTURE_VARIABLE, raising=False)


@pytest.fixture
def spans(monkeypatch, caplog):
    """Also checks that every span was ended once, and that nothing of the run is kept."""
    provider = TracerProvider(shutdown_on_exit=False)
    recorder = Spans(provider)
    provider.add_span_processor(recorder)
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", provider)
    yield recorder
    assert len(recorder.started) == len(recorder.ended)
    assert TREE._steps == TREE._at == TREE._places == {}
    complaints = [r for r in caplog.get_records("call") if r.levelname != "INFO"]
    assert not [r.getMessage() for r in complaints if not r.name.startswith("gateway_model")]


@pytest.fixture
def points(monkeypatch):
    """A function that gives the data points of each metric."""
    reader = InMemoryMetricReader()
    provider = MeterProvider([reader], shutdown_on_exit=False)
    monkeypatch.setattr(metrics._internal, "_METER_PROVIDER", provider)
    return lambda: {
        metric.name: list(metric.data.data_points)
        for metric in reader.get_metrics_data().resource_metrics[0].scope_metrics[0].metrics
    }
