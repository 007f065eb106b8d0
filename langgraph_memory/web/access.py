"""Who may see a page, and which requests may change something."""

import hashlib
import hmac
import re
import secrets
from urllib.parse import quote, urlsplit

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

_FORM_COOKIE = "langgraph_memory_form"
_FORM_SECRET = re.compile("[0-9a-f]{32}")
_POLICY = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; form-action 'self'; base-uri 'none'"
_HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def find_root(request: Request) -> str:
    """Return the path at which the app is mounted, with no slash at its end."""
    return quote(request.scope.get("root_path", "").rstrip("/"))


def protect(response: Response, *, may_be_framed: bool) -> Response:
    """Add the headers that keep stored text inert and out of caches. Only the same site may ever frame a page."""
    ancestors = "'self'" if may_be_framed else "'none'"
    response.headers.update({**_HEADERS, "Content-Security-Policy": f"{_POLICY}; frame-ancestors {ancestors}"})
    return response


class TokenGate:
    """Exchanges the operator's token for a cookie, which does not contain the token."""

    def __init__(self, token: str) -> None:
        self._token = token
        self._proof = _sign(token, "session")
        # Browsers share cookies between ports, so two inspectors on one machine need two names.
        self._cookie = f"langgraph_memory_{_sign(token, 'name')[:8]}"

    def is_token(self, given: str) -> bool:
        return _are_equal(given, self._token)

    def is_signed_in(self, request: Request) -> bool:
        return _are_equal(request.cookies.get(self._cookie, ""), self._proof)

    def sign_in(self, request: Request, response: Response) -> None:
        _set_cookie(request, response, self._cookie, self._proof)


class FormGuard:
    """Accepts only a form that this app gave to this browser, for this user. It keeps no state, so any worker can."""

    def __init__(self, request: Request, user: str | None) -> None:
        self._request = request
        known = request.cookies.get(_FORM_COOKIE, "")
        self._is_new = not _FORM_SECRET.fullmatch(known)
        self._secret = secrets.token_hex(16) if self._is_new else known
        self.token = _sign(self._secret, user or "")

    def check(self, given: str) -> None:
        if not (self._is_from_this_site() and _are_equal(given, self.token)):
            raise HTTPException(403, "That form is out of date, or came from another site. Nothing was changed.")

    def remember(self, response: Response) -> None:
        if self._is_new and self._request.method != "POST":
            _set_cookie(self._request, response, _FORM_COOKIE, self._secret)

    def _is_from_this_site(self) -> bool:
        """The token alone is not enough, since a page on another port or subdomain can overwrite our cookie."""
        headers = self._request.headers
        if headers.get("sec-fetch-site", "same-origin") != "same-origin":
            return False
        if "sec-fetch-site" in headers or "origin" not in headers:
            return True
        return urlsplit(headers["origin"]).netloc in (headers.get("host"), headers.get("x-forwarded-host"))


def _set_cookie(request: Request, response: Response, name: str, value: str) -> None:
    is_secure = request.scope["scheme"] == "https"
    response.set_cookie(name, value, path=find_root(request) or "/", secure=is_secure, httponly=True, samesite="lax")


def _sign(key: str, purpose: str) -> str:
    return hmac.new(_encode(key), _encode(purpose), hashlib.sha256).hexdigest()


def _are_equal(given: str, expected: str) -> bool:
    return hmac.compare_digest(_encode(given), _encode(expected))


def _encode(text: str) -> bytes:
    return text.encode(errors="surrogatepass")
