"""Secrets that no word names, as in "the old one was Rufus2017". Their shape and the talk around them give them away.

The more a value looks like a secret, the less the words around it have to say.
"""

import re
from bisect import bisect
from collections.abc import Iterator, Sequence

from langgraph_memory.secret_finder import formats, names, values
from langgraph_memory.secret_finder.names import Kind

_NEAR = 300  # characters on each side of a value that are read as its context
_LONGEST_OFFER = 16
_VALUE = re.compile(
    r"(?a)(?<![\w@.$€£\\%+-])(?=[^\s\d]{0,30}\d)"
    r"(?:(?P<digits>\d{3} \d{3}|\d\d?(?:-\d\d?){2,3}|\d{4,8})|[A-Za-z\d][\w!#$&*@^-]{4,62}[A-Za-z\d!#$*])"
    r"(?![\w@/(\[=%-]|[.,:]\w| \d{3})"
)
_IS_CODE = re.compile(r"[{}<>]|\w\(|;$| = |^\s*(?:import|from|\$|#)\s|\t", re.MULTILINE)
_IS_SETTING = re.compile(r"(?:=|['\"]:|\n\s*[\w-]+:)\W*$")  # A number with a name of its own, in a file of settings.
_CLAUSE_END = re.compile(r"['\"`”]?(?:\s*$|[.,;!?，。])")  # Without one, "Chapter12 begins" has only a label.
_CLAUSE_START = re.compile(r"[,.;!?] (?!it['’]?s )|\n|\b(?:and|but)\b")

# The subject is getting into something.
_ACCESS = re.compile(
    r"\b(?:log(?:s|ged|ging)? ?(?:in|on)|sign(?:s|ed|ing)? ?in|lock(?:s|ed)? (?:me )?out|unlock|(?:get|got|let me) in|"
    r"user ?name|wi-?fi|wireless|router|hotspot|ssh|sudo|root\b|admin|vpn|encrypt|decrypt|opens? (?:it|with)|"
    r"(?<!\bi )guess|obvious|sticky note|s?ftp|ldap|for everything|everywhere|"
    r"(?:strong|secure|weak)\w*\b(?! (?!enough|one|and|or|but|so|to|for|than)\w)|"  # but not "a weak acid"
    r"breach|hack|leak|temporary|temp\b|default|account|cuenta|conta\b|compte|konto|"
    r"anmeld|einlogg|acced|entr[ao]|connect[ée])|登录|登不|ログイン|로그인|войти"
)
# What stands right before a value that is stated or tried.
_OFFERS = re.compile(
    r"(?:^|[:,/=–—是は\n]|(?<![a-z])(?:-|is|was|it['’]?s|be|to|with|either|maybe|just|like|says|"
    r"sent me|try|tried|trying|typed?|"
    r"typing|enter(?:ed)?|put(?: in)?|us(?:e|ed|ing)|ist|war|mit|es|era|con|com|avec|est|c'était|é|è|tentei|probé))"
    r"[\s\"'`“‘(#]*$"
)
_GOES_ON = re.compile(r"\W*(?:(?:or|and|then|if|not|maybe|else|also|oder|und|o|y|ou|et|e)\W+)*")
# A noun in the value's own clause that says what else it is.
_OTHER_THING = re.compile(
    r"\b(?:user ?(?:name|id)?|handle|\w*tag|nick\w*|names?|named|called|alias|account|id|ssid|network|instagram|"
    r"promo\w*|coupon|discount|voucher|referral|checkout|file|folder|branch|repo\w*|project|server|host\w*|cluster|"
    r"database|db|table|column|variable|function|class|package|library|font|model|version|channel|team|game|course|"
    r"dataset|conference|event|"
    r"plate|flight|seat|room|error|policy|number|benutzer\w*|usuario|pseudo|upgrad\w+|install\w*|follow|add me|"
    r"in as|ssh (?:in)?to|play(?:s|ed|ing)?)\b"
    r"(?! (?:with|using)\b)(?: \S+){0,3}?\W*$"
)
_USES = re.compile(r"\b(?:us(?:e|ed|ing)|with|like|to|mit|con|com|avec)\W*$")  # As often, a product follows.
# In "my rent is 1450", the subject says what the value is, unless it is a secret or a lock.
_SUBJECT = re.compile(r"\b(?:my|our|his|her|their|the|meine?)((?: (?!and |but )[\w'’-]+){1,4}) (?:is|was|ist)\W*$")
_SECRET_SUBJECT = re.compile(
    r"\b(?:one|code|pin|pass\w*|pw|comb\w+|key\w*|digits|text|sms|guess|try|attempt)\b|^ number\b|"
    r"(?:new|old|current|usual|other|backup|door|gate|garage|alarm|safe|lock|locker|voicemail|atm|card)"
    r"(?:$| (?:on|to|for|at|of|in) )"
)
_ALARM_TIME = re.compile(r"\balarm (?:is |was )?(?:set )?to (?:[01]\d|2[0-3])[0-5][05]$")
_PAIRED = re.compile(r"\w@[\w-]+\.[\w.]+\W+$")  # An email address is the user name.
_IS_ONE = re.compile(
    r"\b(?:old|new|current|previous|usual|last|other) one(?: is| was|['’]s|:)\W*$|(?:set|changed) it to\W*$"
)
_OPENS = re.compile(
    r"\b(?:unlock\w*|(?:pad)?lock|door|gate|garage|alarm|safe|voicemail|atm|comb(?:o|ination)|"
    r"(?:punch|key|type|tap)(?:ed)? in|(?<![a-z] )code|(?:the|my|her|his|our) code)"
    r"(?:(?: (?!and|but|is )[\w'’]+){0,4} (?:is|was|with|to|(?:is )?set to|it['’]s))?[\s:#]*$"
)
_WAS_RECEIVED = re.compile(
    r"\b(?:text(?:ed)?|sms|(?:sent|emailed) me|came through|verif\w+|(?:6|six)[ -]digit|got it)\b"
)
_QUANTITY = re.compile(
    r" ?(?:[mck]?m|kg|lines|miles|square|sq|years|people|pounds|steps|[ap]m|[a-z]+ (?:st|street|road|ave))\b"
)
_SERVICE = re.compile(r"api|auth|\b40[13]\b|client\(|webhook|credential")


def find(text: str, lower: str, mentions: Sequence[names.Found], question: str = "") -> Iterator[tuple[int, int]]:
    """The start and stop of each such secret in `text`, which is `lower` in lower case and answers `question`.

    `mentions` are the names of secrets in the text, which may be too far from a value to lead to it.
    """
    passwords = sorted(stop for kind, _, stop in mentions if kind in (Kind.PASSWORD, Kind.LOGIN))
    codes = sorted(stop for kind, _, stop in mentions if kind in (Kind.PASSWORD, Kind.CODE))
    last_stop = None
    for match in _VALUE.finditer(text):
        value = match[0]
        start, stop = match.span()
        before = lower[max(start - 60, 0) : start]
        after = lower[stop : stop + 60]
        if match["digits"]:
            earlier = bisect(codes, start)
            distance = start - codes[earlier - 1] if earlier else _NEAR
            is_setting = _IS_SETTING.search(before) is not None
            is_secret = _is_code(value, before, after, _NEAR if is_setting else distance)
        elif values.is_random(value) and not values.is_homemade(value):
            is_secret = _is_key(value, before, after)
        elif _may_be_password(value, before) and not _IS_CODE.search(text, max(start - 80, 0), stop + 80):
            is_listed = last_stop is not None and _GOES_ON.fullmatch(lower, last_stop, start) is not None
            is_offered = is_listed or _OFFERS.search(before[-_LONGEST_OFFER:]) is not None
            is_on_access = (
                bisect(passwords, start - _NEAR) < bisect(passwords, stop + _NEAR)
                or _IS_ONE.search(before)
                or _PAIRED.search(before)
                or _ACCESS.search(f"{question} {lower[max(start - _NEAR, 0) : stop + _NEAR]}")
            )
            if values.is_homemade(value):
                is_label = not (is_listed or before.rstrip()[-1:].isalpha() or _CLAUSE_END.match(after))
                is_thing = is_label or _USES.search(before) or _has_other_subject(before)
                is_secret = bool(is_on_access) or (is_offered and not is_thing and len(text) <= _NEAR)
            else:
                is_secret = bool(is_on_access) and is_offered
        else:
            is_secret = False
        if is_secret and not (names.OTHER_VALUE.search(before) or formats.is_another_kind_of_number(lower, start)):
            last_stop = stop
            yield start, stop


def _may_be_password(value: str, before: str) -> bool:
    if value.islower() and "_" in value:
        return False  # an id such as "ana_silva_7287"
    has_shape = values.is_password_like(value) and (values.is_homemade(value) or values.is_mixed(value))
    return has_shape and not (values.is_product(value) or _OTHER_THING.search(_CLAUSE_START.split(before)[-1]))


def _has_other_subject(before: str) -> bool:
    subject = _SUBJECT.search(before)
    return subject is not None and not _SECRET_SUBJECT.search(subject[1])


def _is_code(value: str, before: str, after: str, distance: int) -> bool:
    """`distance` is how many characters before the value a code or a password was last named."""
    if _has_other_subject(before) or _ALARM_TIME.search(before + value):
        return False
    is_offered = _OFFERS.search(before[-_LONGEST_OFFER:]) is not None
    if _OPENS.search(before):
        is_code = not after.startswith(" mean") and (is_offered or not values.is_year(value))
    elif values.is_year(value):
        is_code = False
    elif is_offered:
        has_six_digits = len(value.replace(" ", "")) == 6
        is_code = distance < 150 or (has_six_digits and _WAS_RECEIVED.search(before + after) is not None)
    else:
        is_code = distance < 25 and not after.strip(" .")
    return is_code and not (names.UNIT.match(after) or _QUANTITY.match(after) or names.OTHER_CODE.search(before[-30:]))


def _is_key(value: str, before: str, after: str) -> bool:
    is_id = values.is_object_id(value) or names.HASH.search(before) or before.endswith("/") or "-" in value
    has_both_cases = value not in (value.lower(), value.upper())  # as a hash has not
    is_handed_over = has_both_cases and _OFFERS.search(before) and not after.strip(" .")
    return len(value) >= 20 and not is_id and bool(is_handed_over or _SERVICE.search(before + after[:60]))
