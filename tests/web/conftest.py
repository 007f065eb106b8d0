"""Clients for both apps that send forms as a browser does."""

import html
import re

import pytest
from starlette.testclient import TestClient

from langgraph_memory.facts.storage.transaction import ScopeKey
from langgraph_memory.web import create_app


class Client(TestClient):
    form_token = ""

    def read(self, path, status=200, **params):
        """The words of a page."""
        return self._check(self.get(path, params=params or None), status)

    def submit(self, path, status=200, **fields):
        """Post a form, and return the words of the page that it leads to."""
        return self._check(self.post(path, data={"form_token": self.form_token, **fields}), status)

    def _check(self, response, status):
        assert response.status_code == status, response.text
        if token := re.search(r'name="form_token" value="(\w+)"', response.text):
            self.form_token = token[1]
        return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", response.text)).split())

    @staticmethod
    def pick(fact, user="ana", project="default"):
        return f"{ScopeKey(user, project).key}.{fact.version}.{fact.id}"


@pytest.fixture
def open_operator():
    """Signs in to the inspector of a memory that knows the user `ana`."""

    def open_(memory):
        client = Client(create_app(memory, token="the-token"))
        client.read("/data", token="the-token", user="ana")
        return client

    return open_


@pytest.fixture
def ana(memory):
    facts = memory.facts("ana")
    facts.add("Lives in Porto", source="form")
    return facts


@pytest.fixture
def operator(memory, ana, open_operator):
    return open_operator(memory)


@pytest.fixture
def personal(memory, ana):
    client = Client(create_app(memory, user=lambda request: request.headers.get("x-user")), headers={"x-user": "ana"})
    client.read("/")
    return client
