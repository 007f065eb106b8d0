"""The words that name a secret, in English and about a dozen other languages. All match lower-case text."""

import re
from collections.abc import Iterator
from enum import Enum, auto


class Kind(Enum):
    """What a name leads one to expect."""

    PHRASE = auto()  # several words
    PASSWORD = auto()  # any one word
    CODE = auto()  # a few digits
    NUMBER = auto()  # of a card or an identity document
    KEY = auto()  # a long generated string
    LOGIN = auto()  # perhaps a user's name, and then a password
    ANY_CODE = auto()  # a few digits, if they were sent to the user


Found = tuple[Kind, int, int]

_WORDS = {
    Kind.PHRASE: (
        r"pass ?phrase|(?:seed|recovery|secret|backup|wallet) (?:phrase|words)|mnemonic|wallet seed|frase semilla"
    ),
    Kind.CODE: (
        r"pin(?:[ -]?(?:code|number))?|puk|t?otp|2fa|mfa|cvv2?|cvc2?|"
        r"passcode(?! is [a-z]|:? [a-z]+\d)|tan|geheimzahl|authenticator|"
        r"code on (?:the )?(?:back|front)|"
        r"cryptogramme|key ?pad|bitlocker|key ?safe|lockbox|disarm\w*|steam guard|(?:[346]|three|four|six) digits|"
        r"digits on the (?:back|front)|"
        r"(?:verification|security|auth\w*|one[- ]time|login|sign[- ]in|sms|access|door|gate|alarm|safe|lock|lockbox|"
        r"unlock|garage|keypad|entry|backup|recovery|reset|activation|two[- ]factor|guard|digit)[ _-]codes?|"
        r"(?:safe|lock|locker|padlock) comb(?:o|ination)|combination (?:to|for|of)|"
        r"(?:bestätigungs|sicherheits|verifizierungs|einmal|zugangs|tür|sms-|verificatie|pin|digi)code|"
        r"prüf(?:ziffer|nummer)|"
        r"c[oó]digo (?:de )?(?:verifica\w+|segur\w+|aces+o|acceso|sms)|"
        r"code (?:de |d')?(?:carte|vérification|sécurité|accès|secret|sms)|"
        r"codice (?:di )?(?:verifica|sicurezza|accesso)|пин(?:-код)?|код (?:подтверждения|из смс|доступа)"
    ),
    Kind.PASSWORD: (
        r"pwd?|pasw[oa]?r?d|passwrd|passwor|passowrd|passw|p/w|psk|passwords|wachtwoord|contrase[ñn]a|clave|senha|"
        r"palavra-passe|mot de passe|mdp|parola d'ordine|hasło|"
        r"lösenord|passord|adgangskode|salasana|heslo|şifre\w*|парол[ьяе]|kata sandi|mật khẩu|identified by|"
        r"(?<!_)pass(?=['\"]? ?[:=])|(?<=(?:db|in|tp|il)_)pass(?=['\"]? ?[:=])|(?<=_)pass(?==)|"
        r"(?:wi-?fi|wpa2?|network|wlan)[ -](?:key|code|pass|schlüssel)|security (?:answer|question)|"
        r"memorable (?:word|information)|(?<=the )pass(?= is| was)|passcode(?= is [a-z]|:? [a-z]+\d)"
    ),
    Kind.NUMBER: (
        r"ssn|social security|social insurance|national (?:insurance|id\w*)|ni number|nino|(?<=my )sin|"
        r"(?<=my )(?:[a-z]{2} )?id|"
        r"sin(?= is| number|:)|"
        r"my social|"
        r"passport|driv(?:er'?s?|ing) licen[cs]e|tax(?:payer)? (?:id\w*|file number)|itin|tfn|identity (?:card|number)|"
        r"id card|id n(?:umber|o)|aadhaa?r|pan(?= is| [a-z]{5}\d| card| number|:)|nric|hkid|bsn|pesel|personnummer|"
        r"medicare|nhs number|(?<![a-z] )(?:ni|dl)(?= ?[:#])|pps|cpf|dni|nie(?= es| is|:)|"
        r"nif|curp|rut|c[ée]dula|"
        r"steuer-?id\w*|sozialversicherungsnummer|(?:personal)?ausweis(?:nummer)?|reisepass\w*|passnummer|"
        r"sécurité sociale|sécu|passeport|pasaporte|passaport[eo]|seguridad social|codice fiscale|снилс|инн|паспорт\w*|"
        r"(?:credit|debit|bank) card|(?<!loyalty )(?<!library )card (?:number|no)|my card|"
        r"(?:the|this) card(?=\W{1,3}\d)|visa(?: card)?(?= is|:| \d)|mastercard|amex|"
        r"kreditkarte\w*|kartennummer|carte bancaire|numéro de carte|tarjeta|cartão|carta di credito|номер карты"
    ),
    Kind.KEY: (
        r"(?:api|access|secret|private|account|auth)?(?:key|token|secret)s?|pat|session ?(?:id)?|cookie|bearer|"
        r"schlüssel|clé|jeton|chave|chiave|llave|ключ|токен"
    ),
    Kind.LOGIN: (
        r"log ?in|logon|sign in|log(?:ged|ging) in|credentials?|creds|(?<![_-])pass|zugangsdaten|identifiants|"
        r"credenciales"
    ),
    Kind.ANY_CODE: r"code|c[oó]digo|codice|код",
}
# These may be part of a longer word, as in a compound, or in a script without spaces.
_PARTS = {
    Kind.CODE: (
        r"验证码|驗證碼|校验码|动态码|安全码|暗証番号|認証コード|確認コード|セキュリティコード|ワンタイム|인증 ?번호"
    ),
    Kind.PASSWORD: (
        r"pass(?:word|wort|wd)(?![a-z])|kennwort|密码|密碼|口令|パスワード|비밀번호|비번|पासवर्ड|كلمة (?:المرور|السر)"
    ),
    Kind.NUMBER: (
        r"身份证|身分證|护照|卡号|信用卡|银行卡|マイナンバー|個人番号|パスポート|カード番号|주민(?:등록)?번호|"
        r"카드 ?번호"
    ),
    Kind.KEY: r"密钥|令牌|キー|トークン|토큰",
}
_LETTER = "a-zß-ÿа-я"
_WORD_GROUPS = "|".join(f"(?P<{kind.name}>{words})" for kind, words in _WORDS.items())

_WORD = re.compile(rf"(?<![{_LETTER}])(?=[{_LETTER}2ş])(?:{_WORD_GROUPS})(?![{_LETTER}])")
_PART = {kind: re.compile(parts) for kind, parts in _PARTS.items()}
_PART_IN_ASCII = {Kind.PASSWORD: re.compile(r"pass(?:word|wort|wd)(?![a-z])|kennwort")}
_ABOUT_ONE = re.compile(
    r"[ _-]?(?:polic|length|field|hash|file|page|requirement|rule|strength|hint|prompt|input|box|generator|protect|"
    r"count|limit|name|path|type|id\b|url|column|less\b|error|form\b)"
)
_NEAR_ONE = re.compile(r"[ _-]?(?:manager|reset|expir)")


def find(lower: str) -> Iterator[Found]:
    """The kind, start and stop of each name of a secret. "Password policy" and "token limit" name none."""
    found = [(Kind[str(match.lastgroup)], match) for match in _WORD.finditer(lower)]
    for kind, pattern in (_PART_IN_ASCII if lower.isascii() else _PART).items():
        found += [(kind, match) for match in pattern.finditer(lower)]
    for kind, match in found:
        if kind not in (Kind.PASSWORD, Kind.KEY):
            yield kind, match.start(), match.end()
        elif _NEAR_ONE.match(lower, match.end()):
            yield Kind.LOGIN, match.start(), match.end()
        elif not _ABOUT_ONE.match(lower, match.end()):
            yield kind, match.start(), match.end()


LINK = re.compile(
    r"(?:[:=：>是为為は는은：]|^['’]s|(?<![a-z])(?:is|was|are|it'?s|it’s|to|be|as|now|ist|lautet|war|auf|es|era|est|c'est|"
    r"é|è|jest|är|er|это|[-–—]))"
    r"(?: (?:now|still|just|simply|actually|literally|currently|jetzt|ahora))?[\s\"'`“”„«「*,]*$"
)
"""What stands between a name and its value."""

NAMED_AFTER = re.compile(r"[\"'`”»]? ?(?:is|as|for|ist|als|es|como|est|comme|é|è|是) ?(?:[^\s.,]+ ){0,4}$")
"""What stands between a value and a name that follows it, as in "7731 is your PIN"."""

WEAK_LINK = re.compile(r"(?<![a-z])(?:to|be|as|are|auf|now|er|[-–—])\W*$")
ASKS = re.compile(r"[?？]|\b(?:enter|provide|send|share|tell|give|paste|type|confirm|need)\b|请|ください")
ASKS_FOR_VALUE = re.compile(
    r"\b(?:what(?: is|['’]s| was)|enter|provide|type|tell me|give me) (?:your|the|a new)\b[^.?!]*\W*$"
)
THREE_DIGIT_CODE = re.compile(r"three|3 digit|cv[vc]|secur|segur|sécur|sicur|sicher|prüf|crypto|lock|back|安全|セキュ")
SECRET_KEY = re.compile(r"api|secret|auth|access|licen[cs]e|product|signing|encryption|_token")
OTHER_KEY = re.compile(
    r"(?:public|publishable|primary|foreign|cache|sort|partition|idempotency|object|page|next|host)[ _-]?$"
)
HASH = re.compile(r"(?:commit|sha\d*|hash|checksum|md5|uuid|\bid|address|fingerprint|ssh-\w+)\W*(?:is\W+)?$")
UNIT = re.compile(r" ?(?:char|digit|time|day|bit|byte|user|sec|min|hour|dollar|euro|word|line|iteration|zeichen|位|桁)")
OTHER_VALUE = re.compile(
    r"(?:error|status|\bport|(?<!\?\n)user(?:name)?|ssid|room|flat|version|ending(?: in)?|ends in|from ['\"])"
    r"\W*(?:is\W+)?$"
)
WAS_SENT = re.compile(
    r"\b(?:text(?:ed)?|sms|sent|emailed|building|"
    r"received|got|verif\w+|log ?in|sign in|2fa|door|gate|alarm|safe|lock|bank|expires|"
    r"geschickt|bekommen|erhalten|reçu|envoyé|lleg[oó]|enviaron|recib[ií]|recebi|chegou|ricevuto|пришел)\b"
)
OTHER_CODE = re.compile(
    r"\b(?:zip|post\w*|area|error|erreur|status|exit|promo\w*|discount|coupon|product|country|sort|source|tracking|"
    r"booking|"
    r"confirmation|course|reference|voucher|swift|bar|colou?r|dress|tax|response|return|fault|item)\b"
)

PREDICATES = frozenset(
    """
    about again also always case-sensitive anything back bad blank both case characters complex correct down due easy
    empty enough every everything expired false fine forgotten gone good great hard here hidden important incorrect
    insecure invalid known letters long longer lost mandatory mine more much necessary needed never new next none not
    nothing now null numbers okay old one only optional out over plain private ready really reset right safe same
    secure sent set short shown simple something still stolen strong stronger sure that the them there these this
    those today tomorrow too true undefined unique unknown unsafe use useless valid very weak what when where which
    with work written wrong yesterday you yours any bool boolean bytes char hash input int number object self str
    string text value varchar abgelaufen falsch geändert gesperrt kurz leer nicht richtig schwach sicher ungültig
    vergessen weg correcta débil incorrecta inválida segura importante errada fraca forte correta expiré faible faux
    oublié invalide sbagliata scaduta debole неверный
    """.split()  # noqa: SIM905
)
"""Words that describe a password rather than give it, as in "my password is wrong"."""
