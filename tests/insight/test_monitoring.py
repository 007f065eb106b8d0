"""Metrics, spans and events, as OpenTelemetry's SDK and a listener see them."""

import logging
from pathlib import Path

import pytest
from opentelemetry import metrics as otel_metrics
from opentelemetry import trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from langgraph_memory import ExtractionPolicy, metrics
from langgraph_memory.testing import ScriptedModel
from tests.agents import Agent, config
from tests.facts.kit import Embedder, fail


@pytest.fixture
def collect(monkeypatch):
    """`collect(name, **attributes)` gives that metric's points. Attributes are named by their last word."""
    reader = InMemoryMetricReader()
    provider = MeterProvider([reader])
    monkeypatch.setattr(otel_metrics, "get_meter", provider.get_meter)
    monkeypatch.setattr(metrics, "_backlogs", set())
    metrics._create_instruments.cache_clear()

    def points(name, **wanted):
        data = reader.get_metrics_data()
        found = [metric for scope in data.resource_metrics[0].scope_metrics for metric in scope.metrics] if data else []
        return [
            point
            for metric in found
            if metric.name == name
            for point in metric.data.data_points
            if wanted.items() <= {key.split(".")[-1]: value for key, value in point.attributes.items()}.items()
        ]

    yield points
    provider.shutdown()
    metrics._create_instruments.cache_clear()


@pytest.fixture
def spans(monkeypatch):
    exporter = InMemorySpanExporter()
    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    return exporter.get_finished_spans


@pytest.fixture
def failing_memory(open_memory):
    def refuse(messages):
        raise RuntimeError("The secret is out")

    return open_memory(model=ScriptedModel(refuse), extraction=ExtractionPolicy(extractor="compact"))


def test_durations_and_added_tokens_are_metrics(collect, memory, kind):
    memory.facts("u").add("Keeps a zebra", pinned=True)
    agent = Agent(memory, kind)
    agent.say("Hello")
    (profile,) = collect("memory.prompt.tokens", part="profile")
    assert (profile.count, profile.sum) == (1, memory.status("t").parts["profile"]) and profile.sum > 0
    agent.chat(10)
    memory.erase("u", text="zebra")
    durations = {point.attributes["memory.operation"]: point for point in collect("memory.operation.duration")}
    assert (durations["capture"].count, durations["erase"].count) == (11, 1)
    assert durations["compaction"].count == agent.count("committed") > 0
    assert durations["recall"].sum > 0
    assert collect("memory.prompt.tokens", part="summaries")[0].sum > 0


@pytest.mark.parametrize("capture", [True, "background"])
def test_a_failed_capture_shows_in_its_span_its_event_and_the_metrics(collect, spans, failing_memory, capture):
    agent = Agent(failing_memory, capture=capture)
    agent.say("I live in Ghent", to=config("chat", "ana"))
    failing_memory.drain()
    (event,) = [event for event in agent.events if event.kind == "fallback"]
    assert (event.step, event.code, event.user, event.thread) == ("capture", "model_failed", "ana", "chat")
    assert event.duration > 0
    (failed,) = [span for span in spans() if span.status.status_code is trace.StatusCode.ERROR]
    assert failed.name.endswith(".capture") and failed.attributes["error.type"] == "model_failed"
    assert not any(word in span.to_json() for span in spans() for word in ("Ghent", "secret", '"ana"'))
    assert collect("memory.fallbacks", step="capture", type="model_failed")[0].value == 1
    assert collect("memory.operation.duration", type="model_failed")[0].count == 1
    assert collect("memory.work.waiting", work="capture")[0].value == 1


def test_the_gauges_follow_an_open_memory_and_do_not_open_one(collect, location, memory):
    assert collect("memory.reviews.pending") == [] and not Path(location).exists()
    first = memory.facts("ana").add("Lives in Ghent", state="pending")
    memory.facts("bo").add("Lives in Porto", state="pending")
    assert [point.value for point in collect("memory.reviews.pending")] == [2]
    memory.facts("ana").delete(first.id, version=first.version)
    memory.drain()
    assert [point.value for point in collect("memory.reviews.pending")] == [1]
    assert [point.value for point in collect("memory.work.waiting")] == [0, 0]
    memory.close()
    assert collect("memory.reviews.pending") == []


def test_events_carry_their_user_thread_duration_and_counts(memory, kind, caplog):
    caplog.set_level(logging.DEBUG, "langgraph_memory")
    memory.facts("ana").add("Keeps a zebra", pinned=True)
    agent = Agent(memory, kind)
    agent.chat(10, to=config("first", "ana"))
    by_ana = len(agent.events)
    agent.say("Hello", to=config("second", "bo"))
    assert {(event.user, event.thread) for event in agent.events[:by_ana]} == {("ana", "first")}
    assert {(event.user, event.thread) for event in agent.events[by_ana:]} == {("bo", "second")}
    assert {"recalled", "step", "committed"} <= {event.kind for event in agent.events if event.duration > 0}
    counts = agent.events[0].counts
    assert (counts["profile"], counts["facts"], counts["excerpts"]) == (1, 0, 0) and counts["tokens"] > 0
    assert [record.memory_event for record in caplog.records if record.name == "langgraph_memory"] == agent.events


def test_an_event_of_a_direct_call_reaches_the_log_with_its_user(open_memory, caplog):
    memory = open_memory(embeddings=(embedder := Embedder()))
    embedder.hook = fail
    memory.facts("ana").add("Keeps bees")
    event = caplog.records[0].memory_event
    assert (event.code, event.user, event.thread) == ("embedder_failed", "ana", None)
