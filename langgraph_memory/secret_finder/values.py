"""Telling a value that could be a secret from a word, a placeholder or a piece of code."""

import re

_PLACEHOLDER = re.compile(
    r"(?i:[*x•.#_-]+|(?:(?:my|the|a|new|old|user|db)[_-]?)?(?:pass(?:word|wd)?|pwd|secret|token|(?:api[_-]?)?key))"
    r"|(?i:.*(?:\byour[_ -]?[a-z]|placeholder|redacted|[_-]here\b|x{6}|\*{4}|\.\.\.|…).*)"
    r"|\$[A-Z_]+|\$\d|\$[{(].*|[{<\[].*[}>\]]|\{\{.*|%\(?\w+[%)]s?|%s"
)
_CODE = re.compile(
    r"[$@]?[A-Za-z_]+(?:(?:\.|->|::)[A-Za-z_]\w*)*[(\[<].*|[A-Za-z_]+(?:(?:\.|->|::)[A-Za-z_]+)+|[A-Za-z]+"
    r"(?:_[A-Za-z]+)+"
    r"|\w+(?:\.\w+)+\(.*|\$[a-z_]+|--?[a-z-]+"
)
_SOMETHING_ELSE = re.compile(
    r"(?i)\w+://.*|[\w.+-]+@[\w-]+\.[a-z.]+|[~.]{0,2}/[\w./-]*|"
    r"[\w./-]+\.(?:com|org|net|io|txt|json|ya?ml|py|js|env|pem|md|pdf)"
    r"|v?\d+(?:\.\d+)+|\d{4}-\d\d-\d\d|\d\d?[/:.]\d\d(?:[/:.]\d+)?|[$€£][\d.,]+k?|"
    r"\d+(?:-\d+)?\+?(?:st|nd|rd|th|[ap]m|[kmgt]b|%|-[a-z]+)"
    r"|(?:sha|aes|rsa|md|base|utf|wpa|pbkdf|argon|oauth|[hre]s|ed|win(?:dows)?|ipv|fido|gpt|u?int|i|u)-?\d+(?:id|-\w+)?"
    r"|2fa|1password|auth0"
)
# Vendors' ids of objects, public keys, wallets' addresses and the hashes in lock files.
_OBJECT_ID = re.compile(r"[a-z]{2,9}[_-]|AAAA|0x|[13][1-9A-HJ-NP-Za-km-z]{25,34}$|sha\d|Qm|Sheet\d")
_PRODUCT = re.compile(
    r"(?i:iphone|ipad|ios|macos|pixel|galaxy|android|windows|office|xbox|playstation|covid|resnet|python|java|node|"
    r"postgres|mysql|ubuntu|debian|centos|llama|fifa|euro|formula|float|utf|iso|rtx|gtx|log4)[_-]?\d*[a-zA-Z]{0,6}\d?"
    r"|[A-Za-z]+(?:360|365|128|256|512)"
)
_HOMEMADE = re.compile(
    r"(?=.*[a-z]{2})(?=.*[aeiouyAEIOU])(?!\D{0,3}\d[a-f\d]{8})\d{0,4}[A-Za-z][A-Za-z01345@$]{2,}(?:[A-Z][a-z]+|[_-][A-Za-z]{3,}){0,3}"
    r"(?:[!#$&*@_-]?\d{2,8}[A-Za-z]{0,10}|\d[A-Za-z]{3,}\d*|\d[!#$*])[!#$*]{0,3}"
)
_YEAR = re.compile(r"(?:19|20)\d\d")
_SYMBOL = re.compile(r"[!#$%&*+=?@^~]")


def is_placeholder(value: str) -> bool:
    """Whether a value only stands for a secret, as `<password>`, `$TOKEN` and `YOUR_KEY` do."""
    return _PLACEHOLDER.fullmatch(value) is not None


def is_code(value: str) -> bool:
    """Whether an unquoted value is an expression or a variable, such as `os.environ["KEY"]`."""
    return _CODE.fullmatch(value) is not None


def is_password_like(value: str) -> bool:
    """Whether a value is no word of any language, and no address, file, date or name of a standard either."""
    if len(value) < 4 or _SOMETHING_ELSE.fullmatch(value):
        return False
    has_digit = any(character.isdigit() for character in value)
    has_symbol = _SYMBOL.search(value.rstrip("!?*").lstrip("*")) is not None and any(
        character.isalpha() for character in value
    )
    return has_digit or has_symbol


def is_random(value: str) -> bool:
    """Whether a value looks generated: it is long, and keeps changing between letters, capitals and digits."""
    if len(value) < 16 or is_placeholder(value) or _SOMETHING_ELSE.fullmatch(value):
        return False
    runs = re.findall(r"[A-Z]?[a-z]+|[A-Z]+|\d+", value)
    has_long_part = max(map(len, re.split(r"[-_./]", value))) >= 12
    if any(run.isdigit() for run in runs):
        return has_long_part or (len(runs) >= 6 and len(value) / len(runs) < 4)
    return has_long_part and len(value) / max(len(runs), 1) < 3


def is_strong(value: str) -> bool:
    """Whether a value mixes small letters with digits or symbols, as the names of things seldom do."""
    has_other = re.search(r"[\d!#$%&*+?@^~]", value) is not None
    return len(value) >= 7 and " " not in value and has_other and re.search("[a-z]", value) is not None


def is_year(value: str) -> bool:
    return _YEAR.fullmatch(value) is not None


def is_object_id(value: str) -> bool:
    return _OBJECT_ID.match(value) is not None


def is_product(value: str) -> bool:
    """Whether a value is a well-known name with its version, such as "iPhone15"."""
    return _PRODUCT.fullmatch(value) is not None


def is_mixed(value: str) -> bool:
    """Whether a value has digits among a word's letters or after them, or keeps changing between the two."""
    changes = len(re.findall(r"[A-Za-z]\d|\d[A-Za-z]", value))
    return len(value) >= 6 and (changes >= 3 or (changes > 0 and re.search("[a-z]{4}", value) is not None))


def is_homemade(value: str) -> bool:
    """Whether a value is the commonest kind of password: words and a number, as in "Rufus2017" or "tea4two"."""
    return len(value) >= 7 and _HOMEMADE.fullmatch(value) is not None


def is_word_with_number(value: str) -> bool:
    """Whether a value is made as people make passwords: a word with digits or symbols in it or after it."""
    has_word = re.search(r"[A-Za-z]\d?[a-z]{2}", value) is not None
    is_altered = re.search(r"\d\d|[a-z]\d[a-zA-Z]|\d[!#$%&*@]|[!#$%&*@]\w", value) is not None
    return has_word and is_altered and is_password_like(value) and not ("_" in value and value.islower())


def needs_no_name(value: str) -> bool:
    """Whether a value is a password or a key by its look alone. Both mix capitals, small letters and digits."""
    if not all(re.search(pattern, value) for pattern in ("[A-Z]", "[a-z]", r"\d")) or is_object_id(value):
        return False
    if len(value) >= 32:
        runs = re.findall(r"[A-Z]?[a-z]+|[A-Z]+|\d+", value)
        return len(value) / len(runs) < 2.8 and is_random(value)
    has_symbol = re.search(r"[!#$&@]", value) is not None
    return has_symbol and is_word_with_number(value)
