"""One request as a page sees it: its fields, whose memory it is about, and how to answer it."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from urllib.parse import quote, urlencode

from starlette.datastructures import ImmutableMultiDict
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from langgraph_memory.db import Database
from langgraph_memory.errors import InvalidInputError
from langgraph_memory.facts import Facts
from langgraph_memory.facts.storage.transaction import ScopeKey
from langgraph_memory.ids import check_id
from langgraph_memory.insight import directory
from langgraph_memory.memory import AgentMemory, parts_of
from langgraph_memory.web import access, rendering

PAGE_SIZE = 50
_MOST_DIGITS = 9


@dataclass
class Visit:
    """A request to either app.

    Attributes:
        fields: The query's parameters and a form's fields together.
        own_user: On an end user's page, who is signed in. No field can then name another user.
    """

    memory: AgentMemory
    request: Request
    is_operator: bool
    fields: ImmutableMultiDict[str, str] = field(default_factory=ImmutableMultiDict)
    own_user: str | None = None
    form_token: str = ""

    @property
    def db(self) -> Database:
        return parts_of(self.memory).db

    def get(self, name: str) -> str:
        return self.fields.get(name, "")

    def get_number(self, name: str) -> int | None:
        if not (given := self.get(name)):
            return None
        if not (given.isascii() and given.isdigit() and len(given) <= _MOST_DIGITS):
            raise InvalidInputError("invalid_argument", f"In this address, {name} must be a whole number.")
        return int(given)

    @property
    def page(self) -> slice:
        start = self.get_number("start") or 0
        return slice(start, start + PAGE_SIZE)

    @cached_property
    def user(self) -> str:
        if not self.is_operator:
            return check_id(self.own_user, "user id")
        user = check_id(self.request.path_params.get("user") or self.get("user"), "user id")
        if not directory.knows(self.db, user):
            raise InvalidInputError("unknown_user", f"Nothing was ever stored for a user with the id {user!r}.")
        return user

    @cached_property
    def scopes(self) -> dict[str, ScopeKey]:
        """The user's scopes, by key. A request can reach no others."""
        stored = directory.scopes_of(self.db, self.user) or [ScopeKey(self.user, "default")]
        return {address.key: address for address in stored}

    @property
    def scope(self) -> ScopeKey:
        """The scope that the request names, or else the user's first."""
        return self.find_scope(self.get("scope") or next(iter(self.scopes)))

    def find_scope(self, key: str) -> ScopeKey:
        if key not in self.scopes:
            raise InvalidInputError("not_found", "That is not among these memories. It may have been erased.")
        return self.scopes[key]

    def open_facts(self, address: ScopeKey) -> Facts:
        return self.memory.facts(address.user, address.project, address.agent)

    def link(self, path: str, **parameters: Any) -> str:
        query = urlencode(
            {name: value for name, value in parameters.items() if value not in (None, "")}, errors="replace"
        )
        return access.find_root(self.request) + path + (f"?{query}" if query else "")

    def link_within(self, path: str, **parameters: Any) -> str:
        """Link to a page about the same user and scope."""
        if self.is_operator:
            parameters = {"user": self.user, "scope": self.get("scope"), **parameters}
        return self.link(path, **parameters)

    def link_user(self, user: str, **parameters: Any) -> str:
        if user in (".", "..") or not user.isprintable():  # These cannot be part of a path.
            return self.link("/users/", user=user, **parameters)
        return self.link(f"/users/{quote(user, safe='')}", **parameters)

    def link_home(self, **parameters: Any) -> str:
        """Link to the list of this user's memories."""
        if not self.is_operator:
            return self.link("/", **parameters)
        parameters.pop("user", None)
        return self.link_user(self.user, **{"scope": self.get("scope"), **parameters})

    def link_again(self, **changes: Any) -> str:
        """Link to this page with other parameters, at its first results unless they say otherwise."""
        kept = {name: value for name, value in self.request.query_params.items() if name not in ("start", "done")}
        return "?" + urlencode({name: value for name, value in (kept | changes).items() if value not in (None, "")})

    def render(self, template: str, status_code: int = 200, **values: Any) -> Response:
        return HTMLResponse(rendering.render(template, visit=self, **values), status_code)


def redirect(link: str) -> Response:
    return RedirectResponse(link, status_code=303)


def attach(text: str, name: str, media_type: str) -> Response:
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(text.encode(errors="replace"), media_type=media_type, headers=headers)
