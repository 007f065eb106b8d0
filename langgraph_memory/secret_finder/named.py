"""Secrets that only the words around them give away, as in "my PIN is 7731" or `DB_PASSWORD=tulip`."""

import re
from collections.abc import Iterator

from langgraph_memory.secret_finder import formats, names, unnamed, values
from langgraph_memory.secret_finder.names import Kind

Span = tuple[int, int]

_REACH = 110  # characters after a name in which its value may start
_LONGEST_VALUE = 400
_LONGEST_ANSWER = 200

# A next sentence that begins with "It is", or is only a value, still speaks of the same secret.
_SENTENCE_END = re.compile(
    r"(?<!\bno)[.?!](?=\s+(?![Ii]t['’]?s\b|It is\b|It was\b|Here|The new one|New one|(?:\w+: )?\S*\d\S*$))|。|\n\s*\n|"
    r"(?<![:=：?\s]) *\n"
)
_CLAUSE_END = re.compile(
    r"\s*(?:$|[.,;!)\n。，]|(?:and|but|if|so|is (?:that|it|this)|btw|by the way|for|in case|und|y|et|e|です|"
    r"lol|haha|now|today|yesterday|though|please|thanks|i think|all|no|with|without|[-–—(])(?![a-z]))"
)
_ASSIGNMENT = re.compile(r"(?:\w{0,20}['\"\]]{0,2} ?(?:=>|:=|[:=：])\s{0,20}|>)")
_OPENING_QUOTES = "'\"`“"
_VALUE = re.compile(
    r"(?<![A-Za-z0-9])[\"'`“„«「](?P<quoted>[^\s\"'`“”»」:=,][^\n\"'`“”»」]{2,199})[\"'`”“»」](?![A-Za-z])"
    r"|(?P<bare>[^\s\"'`“”„«»:=;,()\u2e80-\uffef][^\s\"'`“”«»;,\u2e80-\uffef]*)"
)
_VALUE_END = re.compile(r"</|&\w+=")
_WORD_BEFORE = re.compile(r"[!#-&(-_a-~]{4,}")
_WORD = re.compile(r"(?a)(?<![\w@/.-])([A-Za-z\d][!#-&*+\w@^~-]{6,39})(?![\w@/-]|\.\w)")
_IS_CODE = re.compile(r"[{}]|\w\(|;\n| = ")
_USER_NAME = re.compile(r"[\w.@+-]+[:/](?!/)")
_PHRASE = re.compile(r"(?:[:=]|\b(?:is|are|was|es|ist|est)\b:?)\s*([\"'“]?)([^\W\d]+(?:[ -][^\W\d]+){3,23})")
_WORDS = re.compile(r" is:? ((?:[a-z]{4,} ){2,5}[a-z]{4,})\.?")
_DIGITS = re.compile(
    r"(?a)(?<![\w$€£./-])(?:\d{3,4}[ -]\d{3,4}|\d\d(?:[ -]\d\d?){2,3}|\d(?: \d){3,7}|\d{3,10})(?![\w%/]|[.:-]\d)"
)
_MIXED_CODE = re.compile(
    r"(?a)(?<![\w-])(?=[A-Za-z-]{0,12}\d)(?:[A-Z\d]{5,12}|G-\d{6}|[A-Za-z\d]{3,6}(?:-[A-Za-z\d]{3,6}){1,5})(?![\w-])"
)
_NUMBER = re.compile(
    r"(?a)(?<![\w$€£])(?:[A-Z]{1,6}[ -]?)?\d[\dA-Z]*(?:[ ./-](?:\d[\dA-Z]*|[A-Z](?![\w'])(?: \d+)?)){0,7}(?![a-z])"
)
_GROUPS = re.compile(r"(?a)(?<![\w-])(?:[a-z]{4}(?: [a-z]{4}){3}|[A-Z\d]{4,6}(?:[ -][A-Z\d]{4,6}){3,15})(?![\w-])")
_DATE = re.compile(r"\d{4}[./-]\d\d?[./-]\d\d?|\d\d?[./-]\d\d?[./-]\d{2,4}|\d{4}-\d{4}")
_CALL = re.compile(r"\w\(")
_IN_URL = re.compile(r"://[^\s/]*$")
_INFLECTED = re.compile(r"[a-z]+(?:ed|ing|ly|able|ible|ive|ous|tion)")
_COMPOUND = re.compile(r"[a-z][A-Z]|\w-\w+-\w")


def find(text: str) -> Iterator[Span]:
    """The start and stop of each value that a name of a secret leads to, or that the talk around it gives away."""
    lower = _to_lower(text)
    mentions = list(names.find(lower))
    yield from unnamed.find(text, lower, mentions)
    last = (0, 0)
    for kind, start, stop in mentions:
        if not (last[0] <= start < last[1] or _IN_URL.search(lower[max(start - 60, 0) : start])):
            for last in _Mention(text, lower, start, stop).find_values(kind):
                yield last


def find_answer(text: str, question: str) -> Iterator[Span]:
    """The secret in a short reply to a question that asks for one."""
    asked = _to_lower(question[-200:])
    if len(text) > _LONGEST_ANSWER or not names.ASKS.search(asked):
        return
    yield from unnamed.find(text, _to_lower(text), [(kind, 0, 0) for kind, _, _ in names.find(asked)], asked)
    wants_value = names.ASKS_FOR_VALUE.search(asked) is not None
    for _, name_start, name_stop in names.find(asked):
        lead = asked[name_start:name_stop] + (" is " if wants_value else " - ")
        for start, stop in find(lead + text):
            if start >= len(lead) and (wants_value or not (lead + text)[start:stop].isalpha()):
                yield start - len(lead), stop - len(lead)


def _to_lower(text: str) -> str:
    """Lower case, with every character at its old place."""
    return text.replace("İ", "I").lower()


class _Mention:
    """One occurrence of a secret's name, at [start, stop). Its sentence goes on until `end`."""

    def __init__(self, text: str, lower: str, start: int, stop: int) -> None:
        self.text = text
        self.lower = lower
        self.start = start
        self.stop = stop
        sentence_end = _SENTENCE_END.search(text, stop, stop + _REACH)
        self.end = sentence_end.start() if sentence_end else min(stop + _REACH, len(text))
        self.assignment = _ASSIGNMENT.match(lower, stop)

    def find_values(self, kind: Kind) -> list[Span]:
        match kind:
            case Kind.PHRASE:
                return self._find_phrase() or self._find_passwords()
            case Kind.PASSWORD:
                named = self._find_groups() or self._find_passwords() or self._find_value_before()
                return (named or self._find_words()) + self._find_strong_nearby()
            case Kind.CODE:
                return (
                    self._find_groups() or self._find_codes() or self._find_value_before() or self._find_digits_nearby()
                )
            case Kind.NUMBER:
                return self._find_number()
            case Kind.KEY:
                return self._find_groups() or self._find_key()
            case Kind.LOGIN:
                return self._find_login()
            case Kind.ANY_CODE:
                return self._find_sent_code()

    def _around(self, before: int, after: int = 0) -> str:
        """The name in lower case, with this many characters on each side."""
        return self.lower[max(self.start - before, 0) : self.stop + after]

    def _is_linked(self, start: int) -> bool:
        """Whether the value at `start` follows the name directly, or follows a word such as "is"."""
        between = self.lower[self.stop : start]
        return not between.strip(" \"'`(*#?") or names.LINK.search(between) is not None

    def _is_assigned(self, start: int) -> bool:
        """Whether the value at `start` follows `name=` or `name:`."""
        if self.assignment is None:
            return False
        return not self.text[self.assignment.end() : start].strip(_OPENING_QUOTES)

    def _is_in_call(self) -> bool:
        return _CALL.search(self.text, max(self.stop - 1, 0), self.end) is not None

    def _is_something_else(self, start: int, stop: int) -> bool:
        """Whether a value is a quantity or a year, or has a name of its own, as an order number does."""
        if self.text[start:stop].isdigit() and names.UNIT.match(self.lower, stop):
            return True
        if values.is_year(self.text[start:stop]) and not self._is_linked(start):
            return True
        between = self.lower[self.stop : start].replace("phone", "")  # "the PIN of my phone is"
        return bool(names.OTHER_VALUE.search(between)) or formats.is_another_kind_of_number(between, len(between))

    def _list_values(self) -> Iterator[tuple[int, int, bool]]:
        """The start and stop of each word or quotation in the rest of the sentence, and whether it is quoted."""
        first = self.assignment.end() if self.assignment else self.stop
        for match in _VALUE.finditer(self.text, first, self.end + _LONGEST_VALUE):
            if match.start() >= self.end:
                return
            if match["quoted"]:
                if not values.is_placeholder(match["quoted"]):
                    yield match.start("quoted"), match.end("quoted"), True
            elif not values.is_code(match["bare"].rstrip(".?:}")):
                value = _VALUE_END.split(match["bare"])[0].rstrip(".?:)}")
                if value and not values.is_placeholder(value) and not values.is_code(value):
                    yield match.start(), match.start() + len(value), False

    def _find_passwords(self) -> list[Span]:
        found: list[Span] = []
        for start, stop, is_quoted in self._list_values():
            value = self.text[start:stop]
            if "(" in self.text[self.stop : start] and self._is_in_call():
                break
            if values.is_password_like(value):
                is_given = self._is_linked(start) or values.is_strong(value)
                is_password = is_given and not self._is_something_else(start, stop)
            else:
                is_password = not found and self._is_plain_password(start, stop, is_quoted)
            if is_password:
                found.append((start, stop))
            if self._is_assigned(start) and (is_password or is_quoted):
                break
        return found

    def _is_plain_password(self, start: int, stop: int, is_quoted: bool) -> bool:
        """Whether an ordinary word is given as the password, as in "the password is tulip"."""
        value = self.lower[start:stop].rstrip("!")
        between = self.lower[self.stop : start]
        most_words = 16 if between.startswith(" for ") and stop >= self.end - 1 else 6
        if (
            len(value) < 4
            or value in names.PREDICATES
            or not self._is_linked(start)
            or len(between.split()) > most_words
        ):
            return False
        if is_quoted:
            return not any(names.find(value))
        if not between.strip() or not _CLAUSE_END.match(self.lower, stop):
            return False
        if self._is_assigned(start):
            return not between.endswith("= ")  # With spaces around the sign, this is a program's variable.
        if _COMPOUND.search(self.text, start, stop):
            return True
        was_changed_to = between.strip() in ("to", "as") and re.search(r"chang|set|updat", self._around(25)) is not None
        is_stated = was_changed_to or between == " used to be " or not names.WEAK_LINK.search(between)
        return is_stated and not _INFLECTED.fullmatch(value)

    def _find_groups(self) -> list[Span]:
        """A generated value that is written in groups, as an app password or a recovery key is."""
        groups = _GROUPS.search(self.text, self.stop, self.end + _LONGEST_VALUE)
        if groups is None or groups.start() >= self.end or not self._is_linked(groups.start()):
            return []
        is_prose = groups[0].islower() and "app" not in self._around(12)
        return [] if is_prose else [groups.span()]

    def _find_strong_nearby(self) -> list[Span]:
        """In prose that speaks of a password, a value on either side that could hardly be anything else."""
        first = max(self.start - _REACH, 0)
        last = self.stop + _REACH
        if _IS_CODE.search(self.text, first, last):
            return []
        words = _WORD.finditer(self.text, first, last)
        return [
            word.span(1)
            for word in words
            if values.is_word_with_number(word[1])
            and not (values.is_product(word[1]) or self._is_named_otherwise(word.start()))
        ]

    def _find_digits_nearby(self) -> list[Span]:
        """The number that stands nearest to the name of a code, wherever the sentence puts it."""
        shortest = 3 if names.THREE_DIGIT_CODE.search(self._around(0)) else 4
        matches = _DIGITS.finditer(self.text, max(self.start - 50, 0), self.stop + 50)
        for match in sorted(matches, key=lambda match: abs(match.start() - self.stop)):
            is_other = values.is_year(match[0]) or names.UNIT.match(self.lower, match.end())
            if shortest <= len(match[0]) <= 8 and not is_other and not self._is_named_otherwise(match.start()):
                return [match.span()]
        return []

    def _is_named_otherwise(self, start: int) -> bool:
        before = self.lower[max(start - 30, 0) : start]
        return bool(names.OTHER_VALUE.search(before)) or formats.is_another_kind_of_number(self.lower, start)

    def _find_phrase(self) -> list[Span]:
        phrase = _PHRASE.search(self.text, self.stop, self.end + _LONGEST_VALUE)
        if phrase is None or phrase.start() > self.end:
            return []
        first_word = phrase[2].lower().split()[0]
        is_description = first_word in names.PREDICATES or first_word in ("a", "an", "in", "on", "stored", "used")
        if is_description and first_word != "correct" and not phrase[1]:
            return []
        return [phrase.span(2)]

    def _find_words(self) -> list[Span]:
        """A password of several plain words, if they end the sentence and none of them could describe one."""
        stated = _WORDS.fullmatch(self.lower, self.stop, self.end)
        words = stated[1].split() if stated else []
        is_prose = any(word in names.PREDICATES or _INFLECTED.fullmatch(word) for word in words[1:])
        return [stated.span(1)] if stated and not is_prose else []

    def _find_codes(self) -> list[Span]:
        patterns = (_DIGITS, _MIXED_CODE)
        spans = {
            match.span() for pattern in patterns for match in pattern.finditer(self.text, self.stop, self.end + 40)
        }
        found: list[Span] = []
        for start, stop in sorted(spans):
            if start >= self.end or self._is_something_else(start, stop):
                continue
            if stop - start == 3 and not (names.THREE_DIGIT_CODE.search(self._around(0)) and self._is_linked(start)):
                continue
            is_listed = bool(found) and start - found[-1][1] <= len(", and ")
            has_six_digits = stop - start == 6 and self.text[start:stop].isdigit()
            if self._is_linked(start) or is_listed or has_six_digits:
                found.append((start, stop))
        return found

    def _find_sent_code(self) -> list[Span]:
        """Digits that are only called a code, if they were sent to the user, open something, or are six."""
        if names.OTHER_CODE.search(self._around(16, 12)):
            return []
        found = self._find_codes() or self._find_value_before()
        if found and names.WAS_SENT.search(self._around(60, self.end - self.stop + 30)):
            return found
        found = [(start, stop) for start, stop in found if _DIGITS.fullmatch(self.text, start, stop)]
        return [(start, stop) for start, stop in found if stop - start == 6 and start - self.stop <= len(" was ")]

    def _find_number(self) -> list[Span]:
        for match in _NUMBER.finditer(self.text, self.stop, self.end + 30):
            if match.start() >= self.end or self._is_something_else(*match.span()):
                break
            digits = sum(character.isdigit() for character in match[0])
            is_long = digits >= 7 or (digits >= 4 and len(match[0]) >= 8 and match[0][0].isalpha())
            if is_long and not _DATE.fullmatch(match[0]):
                return [match.span()]
        return []

    def _find_key(self) -> list[Span]:
        if names.OTHER_KEY.search(self.lower[max(self.start - 14, 0) : self.start]):
            return []
        is_surely_secret = names.SECRET_KEY.search(self._around(14)) is not None
        for start, stop, is_quoted in self._list_values():
            value = self.text[start:stop]
            if len(value) < 8 or " " in value or value.startswith(("pk_", "AAAA")):  # These two begin public keys.
                continue
            if names.HASH.search(self.lower, self.stop, start) or self._is_something_else(start, stop):
                continue
            is_setting = self._is_assigned(start) and (is_quoted or self.text[start - 1] == "=")
            is_stated = self._is_linked(start) and values.is_password_like(value) and not value.isdigit()
            if values.is_random(value) or (is_surely_secret and (is_setting or is_stated)):
                return [(start, stop)]
        return [(start, stop) for start, stop in self._find_value_before() if values.is_random(self.text[start:stop])]

    def _find_login(self) -> list[Span]:
        """The password of a pair such as "admin / tulip42" or "admin:tulip42", or any value that is surely one."""
        if self._is_in_call():
            return []
        for word_start, stop, _ in self._list_values():
            user_name = _USER_NAME.match(self.text, word_start, stop)
            start = user_name.end() if user_name else word_start
            value = self.text[start:stop]
            if " " in value or not values.is_password_like(value) or self._is_something_else(start, stop):
                continue
            follows_user = user_name or re.search(r"\S (?:/|and|with) $", self.lower[self.stop : start])
            has_symbol = not value.replace("-", "").isalnum()
            if (follows_user and not value.isdigit()) or (values.is_strong(value) and has_symbol):
                return [(start, stop)]
        return []

    def _find_value_before(self) -> list[Span]:
        """The value in "7731 is your PIN"."""
        for word in _WORD_BEFORE.finditer(self.text, max(self.start - _REACH, 0), self.start):
            is_named = names.NAMED_AFTER.match(self.lower[word.end() : self.start]) is not None
            if (
                is_named
                and values.is_password_like(word[0])
                and not (values.is_year(word[0]) or values.is_code(word[0]))
            ):
                return [word.span()]
        return []
