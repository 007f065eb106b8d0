"""Secrets that their form gives away: vendors' tokens, credentials in URLs and commands, and checked numbers."""

import re
from collections.abc import Callable, Iterator

from langgraph_memory.secret_finder import values

_PREFIXES = (
    r"sk-|[sr]k_(?:live_|test_)?|whsec_|gh[pousr]_|github_pat_|gl(?:pat|rt|ptt|dt|sa)[-_]|xox[a-z]-|xapp-|AIza|ya29\.|"
    r"GOCSPX-|1//0|hf_|npm_|pypi-|SG\.|do[por]_v1_|shp(?:at|ss|ca|pa)_|gsk_|xai-|pplx-|r8_|lsv2_|ls__|hv[sb]\.|"
    r"dckr_pat_|"
    r"tvly-|pcsk_|nvapi-|sq0[a-z]{3}-|lin_api_|ntn_|secret_|sbp_|dapi|ATATT|figd_|PMAK-|xkeysib-|key-|sntry[su]_|"
    r"tskey-|AGE-SECRET-KEY-"
)
_VENDOR_TOKEN = rf"(?<![\w-])(?:{_PREFIXES})[\w-]{{16,}}(?:\.[\w-]{{16,}})?=*"

# Each has a cheap test that rules most texts out, and a pattern whose last group, if it has one, is the secret.
_CERTAIN = [
    (hint, re.compile(pattern, re.ASCII))
    for hint, pattern in (
        (
            "PRIVATE KEY",
            r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----[\w\s+/=:,\\]*(?:-Info:[^\n]*[\w\s+/=]*)?"
            r"(?:-----END [A-Z ]+-----)?",
        ),
        ("IA", r"\b(?:AKIA|ASIA)[0-9A-Z]{16}\b"),
        ("eyJ", r"(?<![\w-])eyJ[\w-]{8,}\.[\w-]{2,}\.[\w-]*"),
        (":AA", r"(?<!\d)\d{8,10}:AA[\w-]{30,}"),
        ("hooks.slack", r"hooks\.slack\.com/\w+/([\w/]{20,})"),
        ("/webhooks/", r"/api/webhooks/\d+/([\w-]{20,})"),
        ("otpauth", r"otpauth://\S{0,200}?secret=(\w+)"),
    )
]
_UNLESS_PLACEHOLDER = [
    (hint, re.compile(pattern, re.ASCII))
    for hint, pattern in (
        ("@", r"://[^\s:/@]{0,100}:(?!\d+/)([^\s\"'`]{1,200})@(?=[\w\[])"),
        ("@", r"://([\w-]{20,200})@"),
        ("@tcp(", r"\w:([^\s:@]{1,100})@tcp\("),
        (
            "=",
            r"(?i)[?&#](?:[\w-]{0,30}(?:token|secret|signature|api[_-]?key)|key|appid|sig|auth|"
            r"code)=([\w%.~+/=-]{12,})",
        ),
        ("earer ", r"\b[Bb]earer +((?=\S{0,40}\d)[\w.~+/=-]{12,})"),
        (
            "uthorization",
            r"[Aa]uthorization['\"]?[:=] *['\"]?(?:[A-Za-z-]+ +)?((?=\S{0,40}[\d=]|\S{1,9}[A-Z])[\w.~+/=-]{12,})",
        ),
        ("curl", r"(?<!\S)(?:-u|--user) *['\"]?[^\s:]{1,100}:([^\s'\"]+)"),
        ("mysql", r"\bmysql\w* [^\n]{0,200}?(?<!\S)-p['\"]?([^\s'\"]{3,})"),
        (
            " -",
            r"\b(?:sshpass|docker login|mongosh?|az login)\b[^\n]{0,200}?(?<!\S)-p +['\"]?((?<=['\"])[^'\"\n]+|"
            r"[^\s'\"]{3,})",
        ),
        ("pass ", r" --?\w*pass +['\"]?([^\s'\"]{4,})"),
        ("SecureString", r"ConvertTo-SecureString +(?:-String +)?['\"]([^'\"]+)"),
        ("(", r"(?:login|[Aa]uth|[Cc]redentials?|authenticate|WiFi\.begin)=?\(['\"][^'\"]+['\"], *['\"]([^'\"]+)"),
        ("/", r"(?:\d[ -]?){12}\d{3,4}\W{1,3}(?:exp\w*\W{1,3})?\d\d/\d\d(?:\d\d)?[ ,|]+(\d{3,4})\b"),  # after a card
        ("redis-cli", r"redis-cli[^\n]{0,200}? -a +['\"]?([^\s'\"]{3,})"),
    )
]
_TOKEN = re.compile(_VENDOR_TOKEN, re.ASCII)
_ON_ITS_OWN = re.compile(r"(?a)(?<![^\s'\"`(])(?=[^\s\d]{0,99}\d)[\w!#$&@.-]{7,200}[\w!#$](?=[.,;?]?(?:[\s'\"`)]|$))")
_LONG_WORD = re.compile(r"[\w-]{16}", re.ASCII)
_THREE_DIGITS = re.compile(r"\d[ .-]?\d[ .-]?\d")
_NOT_A_SECRET_NUMBER = re.compile(
    r"(?i)(?:\border|\b(?:user|file|folder|doc|client|sheet|video)[ _]?id\b|track|invoice|\bref|serial|imei|isbn|"
    r"ticket|booking|parcel|shipment|\bpart\b|\bsku|barcode|phone|"
    r"transaction|\bcase\b|model|bestell|sendung|rechnung|commande|colis|suivi|pedido|seguimiento|ordine|订单|单号|"
    r"注文)"
    r"(?:(?!unlock|card|karte|carte|tarjeta|cartão|visa|paid|with|卡)[^\n.,;\d]){0,25}$"
)


def _passes_luhn(number: str) -> bool:
    digits = [int(character) for character in reversed(number) if character.isdigit()]
    doubled = [sum(divmod(digit * 2, 10)) for digit in digits[1::2]]
    return (sum(digits[::2]) + sum(doubled)) % 10 == 0


def _has_spanish_check_letter(number: str) -> bool:
    digits = re.sub(r"\D", "", number[:-1].translate(str.maketrans("XYZ", "012")))
    return "TRWAGMYFPDXBNJZSQVHLCKE"[int(digits) % 23] == number[-1]


_NUMBERS: list[tuple[re.Pattern[str], Callable[[str], bool]]] = [
    (re.compile(rf"(?<![\w./-])(?:{pattern})(?![\w-]|\.\d)", re.ASCII), check)
    for pattern, check in (
        (r"[2-6]\d{3}([ -]?)\d{4}\1\d{4}\1\d{4}|3[0-8]\d\d([ -]?)\d{6}\2\d{4,5}", _passes_luhn),  # cards
        (r"(?!000|666|9)\d{3}-\d\d-\d{4}", bool),  # United States
        (r"[A-CEGHJ-PR-TW-Z]{2} ?\d\d ?\d\d ?\d\d ?[A-D]", bool),  # United Kingdom
        (r"(?:\d{8}|[XYZ]-?\d{7})-?[A-Z]", _has_spanish_check_letter),
        (r"\d{3}\.\d{3}\.\d{3}-\d\d", bool),  # Brazil
        (r"[A-Z]{6}\d\d[A-EHLMPR-T]\d\d[A-Z]\d{3}[A-Z]", bool),  # Italy
        (r"[A-Z]{4}\d{6}[HM][A-Z]{5}\w\d", bool),  # Mexico
        (r"[1-8]\d{5}(?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d{4}[\dXx]", bool),  # China
        (r"\d\d(?:0[1-9]|1[0-2])[0-3]\d-[1-4]\d{6}", bool),  # South Korea
        (r"756\.\d{4}\.\d{4}\.\d\d", bool),  # Switzerland
    )
]


def find(text: str) -> Iterator[tuple[int, int]]:
    """The start and stop of each secret that needs no word to name it."""
    for hint, pattern in _CERTAIN:
        if hint in text:
            yield from (match.span(match.lastindex or 0) for match in pattern.finditer(text))
    for hint, pattern in _UNLESS_PLACEHOLDER:
        if hint in text:
            yield from (match.span(1) for match in pattern.finditer(text) if not values.is_placeholder(match[1]))
    for match in _ON_ITS_OWN.finditer(text):
        if values.needs_no_name(match[0]) and not is_another_kind_of_number(text, match.start()):
            yield match.span()
    if _LONG_WORD.search(text):
        yield from (match.span() for match in _TOKEN.finditer(text) if values.is_random(match[0]))
    if _THREE_DIGITS.search(text):
        for pattern, check in _NUMBERS:
            for match in pattern.finditer(text):
                if check(match[0]) and not is_another_kind_of_number(text, match.start()):
                    yield match.span()


def is_another_kind_of_number(text: str, start: int) -> bool:
    """Whether the words before `start` say that an order number or the like follows."""
    return _NOT_A_SECRET_NUMBER.search(text[max(start - 40, 0) : start]) is not None
