"""`create_app`: the routes of both apps, and what every request goes through before and after its page."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import resources
from urllib.parse import parse_qsl, quote

from starlette.applications import Starlette
from starlette.datastructures import ImmutableMultiDict
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from langgraph_memory.concurrency.waiting import off_loop
from langgraph_memory.errors import InvalidInputError
from langgraph_memory.memory import AgentMemory, parts_of
from langgraph_memory.run_scope import UserFunction, identify_user
from langgraph_memory.web import access, changes, erasing, failures, memories, operations, personal, threads
from langgraph_memory.web.visit import Visit, redirect

Page = Callable[[Visit], Response]

_OPERATOR_PAGES: dict[str, Page] = {
    "GET /": memories.list_users,
    "GET /users/{user:path}": memories.show_user,
    "GET /memory": memories.show_memory,
    "GET /try": memories.try_request,
    "POST /try": memories.try_request,
    "GET /add": changes.ask_for_text,
    "POST /add": changes.add,
    "GET /edit": changes.ask_for_edits,
    "POST /edit": changes.edit,
    "POST /change": changes.change,
    "GET /threads": threads.list_threads,
    "GET /thread": threads.show_thread,
    "GET /review": operations.show_review,
    "POST /review": operations.decide,
    "GET /spending": operations.show_spending,
    "GET /work": operations.show_work,
    "POST /work": operations.retry_work,
    "GET /data": erasing.show_choices,
    "POST /revoke": erasing.revoke,
    "POST /erase": erasing.erase,
    "GET /export": erasing.export,
}
_PERSONAL_PAGES: dict[str, Page] = {
    "GET /": personal.show_memories,
    "GET /edit": changes.ask_for_edits,
    "POST /edit": changes.edit,
    "POST /forget": personal.forget,
    "POST /forget-everything": personal.forget_everything,
    "POST /pause": personal.set_paused,
    "GET /download": personal.download,
}
_STATIC = {"style.css": "text/css", "select.js": "text/javascript", "icon.svg": "image/svg+xml"}
_MOST_FORM_BYTES = 8_000_000


def create_app(memory: AgentMemory, *, user: UserFunction | None = None, token: str | None = None) -> Starlette:
    """Return an ASGI app, which can be mounted at any path. Give one of `user` and `token`.

    Args:
        user: Makes it one end user's page. It is a function of the Starlette `Request`, plain or async, that returns
            the id of whoever is signed in, or None for nobody.
        token: Makes it the operator's inspector, which shows every user. Open it once with `?token=` and this secret.

    Example:
        `app.mount("/memory", create_app(memory, user=lambda request: request.session.get("user_id")))`
    """
    parts_of(memory)
    if user is None and isinstance(token, str) and token:
        site = _Site(memory, gate=access.TokenGate(token))
    elif token is None and callable(user):
        site = _Site(memory, user=user)
    else:
        raise InvalidInputError(
            "invalid_option",
            "Give either user=, a function of the request, for an end user's page, or token=, a secret, for the "
            "operator's.",
        )
    routes = [_route_file(name, media_type) for name, media_type in _STATIC.items()]
    for place, page in (_OPERATOR_PAGES if site.gate else _PERSONAL_PAGES).items():
        method, path = place.split()
        routes.append(Route(path, partial(site.answer, page), methods=[method]))
    routes.append(Route("/{rest:path}", partial(site.answer, _refuse_address), methods=["GET", "POST"]))
    return Starlette(routes=routes)


@dataclass(frozen=True)
class _Site:
    """The operator's has a `gate`, and an end user's has `user`."""

    memory: AgentMemory
    gate: access.TokenGate | None = None
    user: UserFunction | None = None

    async def answer(self, page: Page, request: Request) -> Response:
        visit = Visit(self.memory, request, is_operator=self.gate is not None)
        try:
            if self.gate and ("token" in request.query_params or not self.gate.is_signed_in(request)):
                response = _sign_in(visit, self.gate)
            else:
                response = await self._run_page(page, visit)
        except Exception as error:
            response = failures.explain(visit, error)
        return access.protect(response, may_be_framed=not visit.is_operator)

    async def _run_page(self, page: Page, visit: Visit) -> Response:
        request = visit.request
        if self.user:
            visit.own_user = await identify_user(self.user, request)
            if visit.own_user is None:
                raise HTTPException(401, "Sign in to see what is remembered about you.")
        guard = access.FormGuard(request, visit.own_user)
        form = []
        if request.method == "POST":
            form = await _read_form(request)
            guard.check(dict(form).get("form_token", ""))
        visit.fields = ImmutableMultiDict([*request.query_params.multi_items(), *form])
        visit.form_token = guard.token
        response = await off_loop(page, visit)
        guard.remember(response)
        return response


def _sign_in(visit: Visit, gate: access.TokenGate) -> Response:
    """Take the token out of the address at once, so that it is not left in a bookmark or a screenshot."""
    parameters = dict(visit.request.query_params)
    given = parameters.pop("token", None)
    if given is None or not gate.is_token(given):
        return visit.render("sign_in.html", 401, is_wrong=given is not None)
    path = visit.request.scope["path"].removeprefix(visit.request.scope.get("root_path", ""))
    response = redirect(visit.link("/" + quote(path.lstrip("/")), **parameters))
    gate.sign_in(visit.request, response)
    return response


async def _read_form(request: Request) -> list[tuple[str, str]]:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > _MOST_FORM_BYTES:
            raise HTTPException(413, "That is too much text for one form. Go back, and send less at a time.")
    pairs = parse_qsl(body.decode(errors="replace"), keep_blank_values=True)
    return [(name, value.replace("\r\n", "\n")) for name, value in pairs]


def _refuse_address(visit: Visit) -> Response:
    raise HTTPException(404, "There is no page at this address.")


def _route_file(name: str, media_type: str) -> Route:
    content = resources.files(__package__).joinpath("static", name).read_bytes()

    async def send(request: Request) -> Response:
        return Response(content, media_type=media_type, headers={"Cache-Control": "max-age=600"})

    return Route(f"/static/{name}", send)
