"""Who gets in, which forms are accepted, and what bad input is answered with."""

import itertools

import pytest
from starlette.exceptions import HTTPException
from starlette.testclient import TestClient

from langgraph_memory import AgentMemory, InvalidInputError
from langgraph_memory.testing import HashEmbeddings
from langgraph_memory.web import app, create_app
from tests.agents import Agent, config
from tests.serving.proxy import Proxy

OPERATOR_PAGES = [place.replace("{user:path}", "ana").split() for place in app._OPERATOR_PAGES]


@pytest.mark.parametrize("options", [{}, {"token": ""}, {"user": "ana"}, {"user": str, "token": "t"}])
def test_an_app_needs_either_a_user_function_or_a_token(memory, options):
    with pytest.raises(InvalidInputError, match="either user="):
        create_app(memory, **options)


def test_no_page_opens_without_the_token(memory, ana):
    client = TestClient(create_app(memory, token="the-token"))
    for method, path in OPERATOR_PAGES:
        for params in ({"user": "ana"}, {"user": "ana", "token": "wröng"}):
            response = client.request(method, path, params=params)
            assert response.status_code == 401 and "Porto" not in response.text and not response.cookies
    response = client.get("/users/ana?token=the-token&q=porto")
    assert str(response.url).endswith("/users/ana?q=porto") and "Lives in Porto" in response.text
    cookie = response.history[0].headers["set-cookie"]
    assert "HttpOnly" in cookie and "the-token" not in cookie
    assert "default-src 'none'" in response.headers["content-security-policy"]


def test_only_this_sites_own_form_changes_anything(ana, operator):
    fields = {"user": "ana", "selector": "everything", "confirmed": "yes"}
    with_token = fields | {"form_token": operator.form_token}
    refused = [
        operator.post("/erase", data=fields),
        operator.post("/erase", data=with_token, headers={"origin": "http://testserver:81"}),
        operator.post("/erase", data=with_token, headers={"origin": "null"}),
        operator.post("/erase", data=with_token, headers={"sec-fetch-site": "same-site"}),
        operator.get("/erase", params=with_token),
    ]
    assert [response.status_code for response in refused] == [403, 403, 403, 403, 404] and ana.list()
    assert operator.post("/erase", data=with_token, headers={"origin": "http://testserver"}).status_code == 200
    assert not ana.list()


def test_bad_input_never_causes_a_server_error(memory, ana, operator, personal):
    Agent(memory).say("Hello", to=config("t", "ana"))
    good = {"user": "ana", "id": "t", "pick": operator.pick(ana.list()[0]), "action": "pin", "selector": "text"}
    tried = [
        (operator, "GET /", "q after"),
        (operator, "GET /users/ana", "scope start q kind state since until source"),
        (operator, "GET /memory", "user id"),
        (operator, "GET /threads", "q start"),
        (operator, "GET /thread", "id agent reply message start"),
        (operator, "GET /review", "after id"),
        (operator, "POST /review", "id review decision target"),
        (operator, "POST /try", "text"),
        (operator, "POST /add", "text topic key"),
        (operator, "POST /change", "pick action back"),
        (operator, "POST /revoke", "source"),
        (operator, "POST /erase", "selector value"),
        (personal, "GET /", "q show kind start"),
        (personal, "POST /edit", "pick text"),
        (personal, "POST /forget", "pick"),
    ]
    for client, place, names in tried:
        method, path = place.split()
        for name, value in itertools.product(names.split(), ("\x00²", "9" * 300)):
            fields = good | {"form_token": client.form_token, name: value}
            response = client.request(method, path, **{"params" if method == "GET" else "data": fields})
            assert response.status_code < 500, (place, name, value)
    for path in ("/users/nobody", "/memory?user=ana&id=x", "/thread?id=x", "/nowhere"):
        assert "Not found" in operator.read(path, 404)


@pytest.mark.postgres
def test_an_unreachable_database_gets_a_page_that_keeps_what_was_typed(postgres_url, open_operator, monkeypatch):
    monkeypatch.setattr("langgraph_memory.db.database._RETRY_SECONDS", 0)
    with Proxy(postgres_url) as proxy:
        memory = AgentMemory(proxy.url, embeddings=HashEmbeddings())
        memory.facts("ana").add("Lives in Porto")
        operator = open_operator(memory)
        memory.close()
    shown = operator.submit("/add", 503, user="ana", text="Has a cat")
    assert "Memory cannot be reached" in shown and "Has a cat" in shown
    response = TestClient(create_app(memory, user=lambda request: "ana")).get("/")
    assert response.status_code == 503 and "127.0.0.1" not in response.text


def test_an_end_user_reaches_nothing_of_anyone_else(memory, ana, personal):
    theirs = memory.facts("bo").add("Owns a yacht")
    assert "yacht" not in personal.read("/", user="bo") + personal.read("/download", user="bo")
    for pick in (personal.pick(theirs, "bo"), personal.pick(theirs, "ana")):
        assert "yacht" not in personal.read("/edit", 404, pick=pick)
        personal.submit("/edit", 404, pick=pick, text="Owns nothing", user="bo")
        personal.submit("/forget", 404, pick=pick, confirmed="yes", user="bo")
    for path in ("/users/bo", "/review", "/spending", "/work", "/threads", "/export"):
        personal.read(path, 404)
    personal.headers["x-user"] = "bo"  # A form that was opened before someone else signed in.
    personal.submit("/forget-everything", 403, confirmed="yes")
    assert memory.facts("bo").list() == [theirs]
    del personal.headers["x-user"]
    assert "Sign in" in personal.read("/", 401)


def test_the_user_function_may_be_async_and_may_redirect(memory, ana):
    async def find_user(request):
        if "x-user" not in request.headers:
            raise HTTPException(303, headers={"Location": "/login"})
        return request.headers["x-user"]

    client = TestClient(create_app(memory, user=find_user), follow_redirects=False)
    assert client.get("/").headers["location"] == "/login"
    assert "Lives in Porto" in client.get("/", headers={"x-user": "ana"}).text


def test_an_end_user_sees_every_project_and_a_pause_covers_those_not_used_yet(memory, personal):
    memory.facts("ana", "travel").add("Prefers aisle seats")
    memory.store.put(("ana", "files"), "list", {"buy": "figs"})
    agent = Agent(memory, project="support")
    assert "aisle seats" in personal.read("/") and "aisle seats" in personal.read("/download")
    personal.submit("/pause", paused="yes")
    agent.say("I keep bees.", to=config("t", "ana"))
    assert memory.facts("ana", "travel").paused and not memory.facts("ana", "support").list()
