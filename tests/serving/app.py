"""A small web application for test_forks.py, as WSGI and as ASGI. It warms its memory up when it is imported."""

import json
import os

from langchain.agents import create_agent

from langgraph_memory import AgentMemory, JournalMiddleware
from langgraph_memory.testing import HashEmbeddings, ScriptedModel
from tests.agents import config

memory = AgentMemory(os.environ["TEST_LOCATION"], embeddings=HashEmbeddings())
middleware = JournalMiddleware(memory, window=8_000, capture="background")
agent = create_agent(ScriptedModel("Noted."), middleware=[middleware], checkpointer=memory.checkpointer)
agent.invoke({"messages": ["I am warming up"]}, config(f"warm{os.getpid()}", "warm"))
memory.facts("warm").search("warming")


def answer(user):
    memory.drain()
    return json.dumps({"pid": os.getpid(), "degraded": memory.facts(user).search("tea").degraded}).encode()


def wsgi(environ, start_response):
    user = environ["PATH_INFO"][1:]
    agent.invoke({"messages": [f"I like tea number {environ['QUERY_STRING']}"]}, config(user, user))
    start_response("200 OK", [])
    return [answer(user)]


async def asgi(scope, receive, send):
    user = scope["path"][1:]
    await agent.ainvoke({"messages": [f"I like tea number {scope['query_string'].decode()}"]}, config(user, user))
    await send({"type": "http.response.start", "status": 200, "headers": []})
    await send({"type": "http.response.body", "body": answer(user)})
