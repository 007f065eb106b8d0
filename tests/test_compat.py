"""What we rely on in private parts of LangGraph, and what lets releases of ours share a thread."""

import tomllib
from importlib.metadata import version
from pathlib import Path
from typing import get_type_hints

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.graph import START, StateGraph
from langgraph.types import Command
from packaging.requirements import Requirement
from packaging.version import Version

from langgraph_memory import MemoryState, compat
from langgraph_memory.graph.options import OptionArguments, Options
from tests.agents import Agent, config

ROOT = Path(__file__).parent.parent


def graph_of(node, checkpointer=None):
    return StateGraph(MemoryState).add_node("node", node).add_edge(START, "node").compile(checkpointer=checkpointer)


@pytest.mark.parametrize("name", ["langgraph", "langgraph-checkpoint"])
def test_the_range_ends_at_the_tested_minor_release(name):
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    (allowed,) = (each.specifier for each in map(Requirement, declared) if each.name == name)
    tested = Version(version(name))
    assert tested in allowed and f"{tested.major}.{tested.minor + 1}" not in allowed


def test_only_compat_names_langgraphs_private_keys():
    files = (ROOT / "langgraph_memory").rglob("*.py")
    assert [path.name for path in files if "__pregel" in path.read_text()] == ["compat.py"]


@pytest.mark.parametrize("saver", [None, InMemorySaver()])
def test_a_node_can_see_its_runtime_checkpointer_and_channels(saver):
    seen = []

    def node(state, config):
        messages, unknown = compat.channel(config, "messages"), compat.channel(config, "other")
        seen.extend([compat.in_node(config), compat.has_checkpointer(config), messages.get()[0].text, unknown])

    graph_of(node, saver).invoke({"messages": ["Hi"]}, config())
    assert seen == [True, saver is not None, "Hi", None]
    assert not compat.in_node(config()) and compat.next_interrupt(config()) is None


def test_interrupts_keep_their_numbers_across_resumes():
    answers = {}

    def node(state, config):
        for _ in range(2):
            number, ask = compat.next_interrupt(config)
            answers[number] = ask("?")

    graph = graph_of(node, InMemorySaver())
    for given in ({"messages": []}, Command(resume="a"), Command(resume="b")):
        graph.invoke(given, config())
    assert answers == {0: "a", 1: "b"}


def test_a_serde_with_a_decoding_hook_is_not_the_stock_one():
    assert compat.is_stock_serde(JsonPlusSerializer())
    assert not compat.is_stock_serde(JsonPlusSerializer(__unpack_ext_hook__=lambda code, data: data))


def test_a_model_without_the_private_method_is_asked_for_its_public_setting():
    assert compat.uses_responses_api(type("Model", (), {"use_responses_api": True})(), {})


def test_state_from_a_newer_release_is_used_and_its_new_fields_are_kept(memory, kind):
    agent = Agent(memory, kind)
    agent.say("Hello")
    view = agent.graph.get_state(config()).values["memory_context"]["default"]
    newer = {"memory_context": {"default": {**view, "rev": view["rev"] + 1, "added_later": [1]}}}
    compat.write_values(memory.checkpointer, config(), newer, paused_at=None)
    agent.say("Hello again")
    after = agent.graph.get_state(config()).values["memory_context"]["default"]
    assert after["added_later"] == [1] and after["turn"] != view["turn"]


def test_the_typed_keyword_arguments_are_exactly_the_options():
    assert get_type_hints(OptionArguments) == get_type_hints(Options)
