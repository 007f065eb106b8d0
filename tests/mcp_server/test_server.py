"""The MCP server, driven by the official client."""

import re
import sys
from datetime import UTC, datetime
from pathlib import Path

import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from langgraph_memory import Budget
from langgraph_memory.mcp import create_server
from tests.agents import Agent, config
from tests.loopback import serving

ROOT = Path(__file__).parents[2]


async def use(client, name, *, fails=False, **arguments):
    result = await client.call_tool(name, arguments)
    assert bool(result.is_error) == fails, result
    return result.content[0].text


async def test_tools_have_hints_and_no_argument_for_a_user(memory):
    async with Client(create_server(memory, user="ana")) as client:
        tools = (await client.list_tools()).tools
    described = {
        tool.name: (
            *tool.input_schema["properties"],
            tool.annotations.read_only_hint,
            tool.annotations.destructive_hint,
        )
        for tool in tools
    }
    assert described == {
        "memory_search": ("query", True, False),
        "memory_profile": (True, False),
        "memory_save": ("text", False, False),
        "memory_forget": ("ids", False, True),
    }
    async with Client(create_server(memory, user="ana", read_only=True)) as client:
        assert [tool.name for tool in (await client.list_tools()).tools] == ["memory_search", "memory_profile"]
        await use(client, "memory_save", text="I keep bees.", fails=True)


async def test_a_client_and_an_agent_share_one_users_memory(location, memory):
    theirs = memory.facts("bo").add("Bo eats peanuts daily")
    agent = Agent(memory)
    async with Client(create_server(memory, user="ana")) as client:
        for _ in range(2):
            assert "I'm allergic to peanuts." in await use(client, "memory_save", text="I'm allergic to peanuts.")
        assert "peanuts" in await use(client, "memory_profile")
        agent.say("Suggest a dinner", to=config("t1", "ana"))
        assert "peanuts" in agent.seen
        found = await use(client, "memory_search", query="peanuts")
        (id_,) = re.findall(r"peanuts.*\(id=(\w+)\)", found)
        assert "no such fact" in await use(client, "memory_forget", ids=[id_, theirs.id], fails=True)
        assert "empty" in await use(client, "memory_save", text=" ", fails=True)
        assert "Forgot 1 fact" in await use(client, "memory_forget", ids=[id_])
        assert "peanuts" not in await use(client, "memory_search", query="peanuts")
    assert memory.facts("bo").list() == [theirs]


async def test_secrets_are_masked_and_a_pause_holds(memory):
    facts = memory.facts("ana")
    async with Client(create_server(memory, user="ana")) as client:
        answer = await use(client, "memory_save", text="I keep bees, and my password is Tr0ub4dor&3x")
        assert "masked" in answer and "Tr0ub4dor" not in answer + "".join(memory.export("ana"))
        facts.set_paused(True)
        assert "paused" in await use(client, "memory_save", text="I have a cat.", fails=True)
        assert "bees" not in await use(client, "memory_search", query="bees") + await use(client, "memory_profile")
    assert len(facts.list(state=None)) == 1


@pytest.mark.parametrize(
    ("review", "state", "answer"),
    [
        ("manual", "pending", "Held for review"),
        (lambda review: "activate", "active", "Saved"),
        (lambda review: "reject", "disabled", "turned it down"),
        (lambda review: 1 / 0, "pending", "Held for review"),
    ],
)
async def test_a_save_obeys_the_agents_review_and_redact_options(memory, review, state, answer):
    agent = Agent(memory, review=review, redact=lambda text: text.replace("Elm Row", "[street]"))
    async with Client(create_server(memory, user="ana")) as client:
        assert answer in await use(client, "memory_save", text="I live on Elm Row.")
    assert [(fact.text, fact.state) for fact in memory.facts("ana").list(state=None)] == [
        ("I live on [street].", state)
    ]
    del agent


async def test_forgetting_erases_if_the_agents_does(memory):
    agent = Agent(memory, forget="erase")
    agent.say("I keep bees.", to=config("t", "ana"))
    async with Client(create_server(memory, user="ana")) as client:
        await use(client, "memory_forget", ids=[fact.id for fact in memory.facts("ana").list()])
    assert "bees" not in "".join(memory.export("ana"))


async def test_a_server_in_another_process_follows_the_options_with_which_the_agent_last_ran(open_memory):
    Agent(open_memory(), review="manual", secrets="keep").say("Hello", to=config("t", "ana"))
    apart = open_memory()
    async with Client(create_server(apart, user="ana")) as client:
        answer = await use(client, "memory_save", text="My password is Tr0ub4dor&3x")
        assert "Held for review" in answer and "Tr0ub4dor" in answer
        Agent(open_memory()).say("Hello", to=config("t", "ana"))
        assert "Saved with a part masked" in await use(
            client, "memory_save", text="I keep bees. My password is h0ney&Comb7"
        )


async def test_days_are_those_of_the_zone_in_which_the_user_last_spoke(open_memory):
    memory = open_memory(clock=lambda: datetime(2025, 3, 4, 3, tzinfo=UTC))
    Agent(memory, timezone="America/Los_Angeles").say("My driving test is tomorrow.", to=config("t", "ana"))
    async with Client(create_server(memory, user="ana")) as client:
        for answer in (await use(client, "memory_search", query="driving"), await use(client, "memory_profile")):
            assert "[2025-03-03 Mon] user: My driving test is tomorrow. [tomorrow: 2025-03-04 Tue]" in answer
            assert "Today is Monday, 2025-03-03." in answer


async def test_a_spent_budget_stops_embedding_calls(open_memory):
    memory = open_memory(budgets=[Budget("small", embedding_calls=1)])
    async with Client(create_server(memory, user="ana")) as client:
        for text in ("I keep bees.", "I have a cat.", "I play the oud."):
            await use(client, "memory_save", text=text)
        assert "oud" in await use(client, "memory_search", query="oud")
    assert memory.usage("ana").used.embedding_calls == 1


async def test_over_http_the_user_comes_from_the_connection(memory):
    server = create_server(memory, user=lambda request: request.headers.get("x-user"))
    with serving(server.streamable_http_app(stateless_http=True)) as address:

        async def use_as(user, name, **arguments):
            async with (
                httpx2.AsyncClient(headers={"x-user": user}, trust_env=False, timeout=60) as http,
                Client(streamable_http_client(f"{address}/mcp", http_client=http)) as client,
            ):
                return await use(client, name, **arguments)

        await use_as("ana", "memory_save", text="I keep bees.", user_id="bo")
        assert "bees" in await use_as("ana", "memory_search", query="bees")
        assert await use_as("bo", "memory_search", query="bees") == "No facts found."
        assert "Nobody is signed in" in await use_as("", "memory_profile", fails=True)


async def test_the_command_goes_by_keyword_if_the_embedding_model_cannot_be_had(tmp_path):
    arguments = ["-m", "langgraph_memory.cli", "mcp", "--user", "ana", "--memory", str(tmp_path / "memory")]
    offline = {"HF_HOME": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    async with Client(StdioServerParameters(command=sys.executable, args=arguments, cwd=ROOT, env=offline)) as client:
        assert "Saved" in await use(client, "memory_save", text="I keep bees.")
        assert "I keep bees." in await use(client, "memory_search", query="bees")


async def test_the_command_follows_the_options_in_the_applications_file(memory, folder, tmp_path):
    (tmp_path / "app.py").write_text(
        "from langgraph_memory import AgentMemory, JournalMiddleware\n"
        "from langgraph_memory.testing import HashEmbeddings\n"
        "print('Starting')\n"
        f"memory = AgentMemory({folder!r}, embeddings=HashEmbeddings())\n"
        "middleware = JournalMiddleware(memory, review='manual')\n"
    )
    arguments = ["-m", "langgraph_memory.cli", "mcp", "--user", "ana", "--memory", f"{tmp_path}/app.py:memory"]
    async with Client(StdioServerParameters(command=sys.executable, args=arguments, cwd=ROOT)) as client:
        assert "Held for review" in await use(client, "memory_save", text="I keep bees.")
    assert [fact.text for fact in memory.pending()] == ["I keep bees."]
