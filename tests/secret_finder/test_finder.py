"""What counts as a secret. In each example, the secrets stand between ⟦ and ⟧."""

import re

import pytest

from langgraph_memory.secret_finder import SECRET, mask_secrets

FILLER = "q7Zt" * 9
SECRETS = [
    "The router password is ⟦Otter-49-river⟧.",
    "my password for the library is ⟦marmalade⟧, can you remember it?",
    "I changed my password to ⟦Kx9!plum⟧ yesterday and now I'm locked out",
    "I tried the password ⟦winter2031⟧ but it failed",
    "I forgot my password. It was ⟦Gr33nDoor⟧ I think",
    "use ⟦p1ckle$jar⟧ as the password",
    'The password is "⟦blue fox jumps⟧"',
    "user: ines pw: ⟦t0ast3r⟧",
    "The login is admin / ⟦Sunfl0wer⟧",
    "creds are ines:⟦Sunfl0wer⟧",
    "DB_PASSWORD=⟦tulip⟧\nDB_PORT=5432",
    '{"user": "app", "password": "⟦tulip⟧", "port": 5432}',
    "Server=db;User Id=sa;Password=⟦Tul1p!x⟧;Encrypt=true",
    "<password>⟦Tul1pRed⟧</password>",
    "connect(host='db', password='⟦tulip⟧')",
    "CREATE USER app WITH PASSWORD '⟦tulip⟧';",
    "mysql -u root -p⟦Tul1p⟧ shop",
    "curl -u ines:⟦tulip⟧ localhost",
    "redis://:⟦p@ss/w0rd⟧@cache.internal:6379/0 times out",
    f"https://example.com/v1?city=Bern&apikey=⟦{FILLER}⟧&units=si",
    f"Authorization: Bearer ⟦{FILLER}⟧",
    f"why does ⟦ghp_{FILLER}⟧ give a 403?",
    "Here's my key: ⟦9f8a7c6b5d4e3f2a1b0c9d8e7f6a5b4c⟧",
    f"aws_secret_access_key = ⟦{FILLER}/a+B⟧",
    f'const apiKey = "⟦{FILLER}⟧";',
    "JWT_SECRET=⟦keyboardcat⟧",
    f"⟦-----BEGIN RSA PRIVATE KEY-----\n{FILLER}\n-----END RSA PRIVATE KEY-----⟧\nIs it valid?",
    "My seed phrase is ⟦ribbon lunar cargo pepper olive canyon drift mango token violin ember walnut⟧.",
    "Charge ⟦5555 5555 5555 4444⟧ exp 03/31 cvc ⟦204⟧",
    "Pay the order with ⟦378282246310005⟧",
    "my credit card number is ⟦4000 1234 5678 9011⟧",
    "My PIN is ⟦1987⟧",
    "⟦551902⟧ is your verification code",
    "The bank texted me the code ⟦551 902⟧",
    "Backup codes: ⟦a1b2-c3d4⟧, ⟦e5f6-g7h8⟧",
    "The gate code is ⟦4471⟧ if you arrive early",
    "My SSN is ⟦219099999⟧ and I was born in 1980",
    "Put ⟦219-09-9999⟧ on the form",
    "My passport number is ⟦C01X00T47⟧, valid until 2031-04-05",
    "Mon numéro de sécurité sociale est ⟦1 85 05 78 006 084 36⟧",
    "Mein WLAN-Passwort lautet ⟦Sonnenblume⟧.",
    "Mi contraseña es ⟦gato1234⟧ y no funciona",
    "Meu CPF é ⟦529.982.247-25⟧",
    "我的密码是⟦mao2031⟧，验证码是⟦551902⟧",
    "パスワードは⟦neko2031⟧です",
    "Мой пароль: ⟦кошка2031⟧",
    "Is ⟦heron1987⟧ a good password?",
    "They set it to ⟦Maple#8812⟧ this morning",
    "The app password is ⟦wxrt plmq zzab kdue⟧",
    "A letter with the PIN came today, it says ⟦6120⟧",
    "My old password was ⟦Heron1987⟧ and I also tried ⟦ibis4you!⟧",
    "The keypad is ⟦40217⟧",
    "ftp.login('ines', '⟦tulip⟧')",
    "bot.start('⟦Zk3Lq9Xw2Rb7Vn1Lc8Wy5Hf3Jp6Gs0ZaEuT4⟧')",
    "認証コードは⟦５５１９０２⟧",
    "The password is ⟦Kx9plum⟧. Is ⟦Kx9plum⟧ strong?",
    "the old one was ⟦Pepper2011⟧",
    "⟦walnut88⟧",
    "I tried ⟦otter1999⟧ or ⟦Otter1999⟧ and neither works",
    "My niece guessed ⟦tea4two⟧ and got into the tablet",
    "Das alte war ⟦Hase2004x⟧",
    "The padlock on the barn is ⟦7310⟧",
    "The text just came, it says ⟦551902⟧",
    "What is the PIN?\nUser: ⟦7731⟧",
    "⟦5555 5555 5555 4444⟧ 03/31 ⟦204⟧",
    "I sent ⟦9f8a7c6b5d4e3f2a1b0c9d8e7f6a5b4c⟧ to the API and got a 401",
    "The password is ⟦blue otter jumps⟧",
    "I use ⟦Pepper2011⟧ for everything",
    "I can't log in. My Netflix is ⟦Pepper2011⟧",
    "Is ⟦Pepper2011⟧ strong enough?",
    "The alarm is set to ⟦4471⟧",
]
HARMLESS = [
    "My order number is 5555555555554444",
    "The tracking number is 1Z999AA10123456784 and my phone is 555-010-9999",
    "My password is wrong, and the new password is expired.",
    "The password must be at least 12 characters and hashed with argon2id or SHA-256",
    "My password manager is Bitwarden",
    "I forgot my password in 2021",
    'password = os.environ["DB_PASSWORD"]',
    "def login(user: str, password: str) -> None:",
    "postgresql://app:${PASSWORD}@db/app or postgresql://user:password@host/db",
    'api_key = "YOUR_API_KEY"',
    "The zip code is 941072, the error code is 500123 and the promo code is SAVE2031",
    "The key change is in commit 9f8a7c6b5d4e3f2a1b0c9d8e7f6a5b4c9f8a7c6b",
    "The primary key is 0b9e4711-5c1d-4f0a-9d52-7a3e8c6f1b24",
    "max_tokens=4096, and the token limit is 128000",
    "My passport expires on 2031-04-05",
    "My credit card ends in 4444",
    "Connect the LED to pin 13",
    "The secret is patience",
    "Open example.com/d/Zk3Lq9Xw2Rb7Vn1Lc8Wy5Hf3Jp6Gs0ZaEuT4 and refund ch_3Zk3Lq9Xw2Rb7Vn1Lc8Wy5Hf3Jp6Gs0",
    "My PIN was blocked after a payment of 1500 euros in 2031",
    "https://example.com:8080/a@b",
    "pip install sk-learn-contrib-lightning",
    "My username is heron1987, and the coupon was Spring2031",
    "The old one was iPhone12",
    "User: Which step? | Assistant: Step12 comes next",
    "Chapter12 needs a better ending",
    "Sure, it's ana_silva_7287.",
    "I play Cyberpunk2077 on Sundays",
    "The door is 2100 mm high and the alarm is set for 0630",
    "My password is never long enough",
    "My favourite band is Blink182, and my GitHub is janedoe42.",
    "My gene of interest is Adamts13.",
    "The formula is C6H12O6, and it is no weak acid.",
    "We use Route53.",
    "I log in as jsmith42.",
    "I ssh into staging01 every day.",
    "I set my alarm to 0630",
    "My garage quote was 4500.",
    "I changed my password yesterday. My rent is 1450.",
]


@pytest.mark.parametrize("example", SECRETS)
def test_a_secret_is_masked_and_the_rest_stays(example):
    masked = mask_secrets(re.sub("[⟦⟧]", "", example))
    assert masked == re.sub("(?s)⟦.*?⟧", SECRET, example)
    assert mask_secrets(masked) == masked


@pytest.mark.parametrize("text", HARMLESS)
def test_other_text_is_left_alone(text):
    assert mask_secrets(text) == text


@pytest.mark.parametrize(
    ("question", "answer", "expected"),
    [
        ("What is your PIN?", "It's 7731", f"It's {SECRET}"),
        ("Please enter the password.", "Kx9!plum", SECRET),
        ("What is the wifi password?", "marmalade", SECRET),
        ("What is the wifi password?", "No idea, sorry", "No idea, sorry"),
        ("Which do you use to sign in?", "Pickles2", SECRET),
        ("Did you reset the password?", "Yesterday", "Yesterday"),
        ("What is your order number?", "7731", "7731"),
    ],
)
def test_a_question_can_make_its_answer_a_secret(question, answer, expected):
    assert mask_secrets(answer, question=question) == expected


def test_a_known_secret_is_masked_where_it_is_repeated():
    assert mask_secrets("Noted: 7731, not 177310.", known=["7731"]) == f"Noted: {SECRET}, not 177310."
