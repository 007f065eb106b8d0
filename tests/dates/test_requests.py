"""The time that `read_request` reads from a question or a search."""

from datetime import UTC, date, datetime

import pytest

from langgraph_memory.dates import read_request

WEDNESDAY = datetime(2026, 3, 11, 15, tzinfo=UTC)

# The request, its kind, its likeliest days, and its subject.
ASKED = """
What did I tell you on Monday? | said | 03-09 |
What did we talk about on Wednesday? | said | 03-04 |
Remind me what we discussed yesterday morning. | said | 03-10 |
What did I say about the boiler 8 days ago? | said | 03-03 | boiler
What did we chat about yesterday? | said | 03-10 |
Recap Monday's conversation | said | 03-09 |
Summarise our chats from last week. | said | 03-02..03-08 |
What did I mention between March 2 and March 5? | said | 03-02..03-05 |
What have I told you since Friday? | said | 03-06..max |
What did I ask you two weeks ago? | said | 02-22..02-28 |
What did I tell you the other day? | said | 03-04..03-10 |
What did I say the Friday before last? | said | 02-27 |
What did I say three Fridays ago? | said | 02-20 |
What did I say two or three days ago? | said | 03-08..03-09 |
What did I say in the last 24 hours? | said | 03-10..03-11 |
What did I say between March 2 and 5? | said | 03-02..03-05 |
What did I say the day before Valentine's Day? | said | 02-13 |
What did I say in the first half of February? | said | 02-01..02-15 |
What did I say this weekend? | said | 03-07..03-08 |
What did I say last sat? | said | 03-07 |
What did I say in Jan? | said | 01-01..01-31 | Jan
What did I say yesteday? | said | 03-10 |
What did I say on 3/5? | said | 03-05 |
que te dije el finde pasado | said | 03-07..03-08 |
周末我说了什么 | said | 03-07..03-08 |
What did we discuss in January? | said | 01-01..01-31 |
What did we talk about on the 3rd? | said | 03-03 |
I was away last week. What did we discuss yesterday? | said | 03-10 |
What did we discuss two weeks ago today? | said | 02-25 |
Give me a recap of 2/17. | said | 02-17 |
Dig up what I wrote on Friday. | said | 03-06 |
I wrote to you on Friday. What was it? | said | 03-06 |
What did we work through on Friday? | happened | 03-06 | work
What did I need on Friday? | happened | 03-06 | need
What did I do last weekend? | happened | 03-07..03-08 |
Which film did I watch on Saturday? | happened | 03-07 | film watch
What do I have on Friday? | happened | 03-13 |
What did I say about next week? | happened | 03-16..03-22 |
my dentist last month | happened | 02-01..02-28 | dentist
What did we talk about last time? | last_chat | |
In our previous chat, which laptop did you recommend? | last_chat | | laptop
Where did we leave off? | last_chat | |
What's coming up? | upcoming | 03-11..max |
Do I have anything coming up this week? | upcoming | 03-11..03-15 |
How has my diet changed? | change | | diet
How has my running changed since January? | change | 01-01..max | running
Where did I use to live? | change | | live
¿Qué te dije el lunes? | said | 03-09 |
¿De qué hablamos la última vez? | last_chat | |
¿Qué planes tengo? | upcoming | 03-11..max |
¿Cómo ha cambiado mi dieta? | change | | dieta
Was habe ich dir am Montag über das Auto erzählt? | said | 03-09 | Auto
Worüber haben wir letztes Mal gesprochen? | last_chat | |
Was steht an? | upcoming | 03-11..max |
Wie hat sich meine Ernährung verändert? | change | | Ernährung
Qu'est-ce que je t'ai dit lundi ? | said | 03-09 |
De quoi avons-nous parlé hier ? | said | 03-10 |
De quoi a-t-on parlé la dernière fois ? | last_chat | |
Qu'est-ce qui m'attend ? | upcoming | 03-11..max |
Comment mon régime a-t-il changé ? | change | | régime
O que eu te disse na segunda-feira? | said | 03-09 |
Sobre o que falamos da última vez? | last_chat | |
O que vem por aí? | upcoming | 03-11..max |
Como minha dieta mudou? | change | | dieta
我周一跟你说了什么？ | said | 03-09 |
我们上次聊了什么？ | last_chat | |
我接下来有什么安排？ | upcoming | 03-11..max |
我的饮食有什么变化？ | change | | 饮食
"""


def describe_request(text):
    request = read_request(text, WEDNESDAY)
    days = ""
    if request.periods:
        days = "..".join(dict.fromkeys(map(str, request.periods[0])))
    return [request.kind, days.replace(str(date.max), "max").replace("2026-", ""), request.subject]


@pytest.mark.parametrize("line", ASKED.strip().splitlines())
def test_a_request_gives_its_kind_days_and_subject(line):
    text, *expected = [part.strip() for part in line.split("|")]
    assert describe_request(text) == expected
    assert read_request(text, WEDNESDAY).is_personal


@pytest.mark.parametrize(
    "text",
    [
        "",
        "What is my favourite colour?",
        "May I ask what I said about Oslo?",
        "When was the last time I saw the dentist?",
        "Help me with coming up with a name?",
        "How has the climate changed?",
        "I changed my code, so why does it fail?",
        "I went to the dentist yesterday.",
    ],
)
def test_other_requests_do_not_ask_by_time(text):
    assert read_request(text, WEDNESDAY) is None


@pytest.mark.parametrize("text", ["Who won the cup in 2018?", "Tell me what the weather is today."])
def test_a_question_about_the_world_is_not_personal(text):
    request = read_request(text, WEDNESDAY)
    assert request.kind == "happened"
    assert not request.is_personal


def test_a_doubtful_day_gives_both_readings():
    request = read_request("What did I tell you last Monday?", WEDNESDAY)
    assert [period.first for period in request.periods] == [date(2026, 3, 9), date(2026, 3, 2)]


def test_dates_in_pasted_material_are_not_what_is_asked():
    material = "The plant runs well. " * 40
    assert read_request(f"{material}What did we ship on Monday? {material}Fix the grammar.", WEDNESDAY) is None
    assert describe_request(f"{material}What did I say yesterday?") == ["said", "03-10", ""]


def test_a_time_without_a_zone_is_refused():
    with pytest.raises(ValueError, match="needs a time zone"):
        read_request("What did I say yesterday?", datetime(2026, 3, 11))
