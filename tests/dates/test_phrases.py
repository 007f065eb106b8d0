"""The days that `find_dates` reads from a statement."""

import unicodedata
from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

import pytest

from langgraph_memory.dates import Period, find_dates

WEDNESDAY = datetime(2026, 3, 11, 15, tzinfo=UTC)


def describe_dates(text, now=WEDNESDAY):
    """Such as "until 03-15" or "2025-06-01..2025-08-31". The year 2026 is left out."""
    descriptions = []
    for phrase in find_dates(text, now):
        days = "..".join(dict.fromkeys([str(phrase.first), str(phrase.last)]))
        descriptions.append(f"{phrase.relation} {days}".removeprefix("on ").replace("2026-", ""))
    return ", ".join(descriptions)


def parse_cases(table):
    return [tuple(part.strip() for part in line.split("=>")) for line in table.strip().splitlines()]


DATED = """
My exam is tomorrow. => 03-12
The day after tomorrow I fly home. => 03-13
We launch next Friday. => 03-20
The vet found nothing, next check in May. => 05-01..05-31
The lease ends in two weeks. => 03-25
My exam is in a week. => 03-18
I'm in Lisbon until Sunday. => until 03-15
I have a cold until Sunday => until 03-15
The report is due by Friday. => until 03-13
I saw the dentist on March 9. => 03-09
The wedding is on March 9. => 2027-03-09
Dentist on April 2nd => 04-02
dentist on may 5 => 05-05
I joined a week ago today. => 03-04
Heute vor zwei Wochen war ich krank. => 02-25
Haircut on Saturday => 03-14
I registered for the spring regatta on May 2. => 05-02
I registered for the regatta on February 20. => 02-20
I found a course that begins on September 7. => 09-07
Me inscribí en una carrera el 19 de abril. => 04-19
We toured Norway last summer. => 2025-06-01..2025-08-31
I sprained my ankle three days ago. => 03-08
We painted the kitchen last weekend. => 03-07..03-08
I went hiking over the weekend. => 03-07..03-08
I'm going camping this weekend. => 03-14..03-15
I'm moving in May. => 05-01..05-31
I moved in May. => 2025-05-01..2025-05-31
i moved here in may => 2025-05-01..2025-05-31
I've been vegan since November. => since 2025-11-01..2025-11-30
Starting April 1, I work at the library. => since 04-01
From next Monday on, my address is 4 Elm Road. => since 03-16
The deadline is 2026-04-30. => 04-30
I was born on 23/08/1989. => 1989-08-23
I was born on July 4th, 1990. => 1990-07-04
It shipped on 05-Aug-2016. => 2016-08-05
I'm away from 3 to 12 September. => 09-03..09-12
I'll be off December 28 - January 3. => 12-28..2027-01-03
We lived there from 2014 to 2018. => 2014-01-01..2018-12-31
I graduated in 2019. => 2019-01-01..2019-12-31
I went to the gym on Monday and I'll swim on Friday. => 03-09, 03-13
I'll get married on Saturday. => 03-14
I booked a table for Friday. => 03-13
They postponed the review from Thursday to Monday. => 03-16
I'm excited about Saturday. => 03-14
See you Wednesday! => 03-18
The party is tomorrow (Thursday). => 03-12
Let's meet on Tuesday next week at 10:30. => 03-17
The vote is on the last Friday of May. => 05-29
I need it by the end of the month. => until 03-16..03-31
I have an interview later this week. => 03-12..03-15
My rent is due on the 15th. => 03-15
I slept badly in the past week. => 03-04..03-11
From April 1, I work at the library. => since 04-01
I'm off for three days from Monday. => 03-16..03-18
I'm busy between now and April 2. => 03-11..04-02
We got engaged last Easter. => 2025-04-20
Sales fell in the last two quarters. => 2025-07-01..2025-12-31
My talk is **tomorrow**. => 03-12
Mañana por la mañana tengo dentista. => 03-12
Esta mañana corrí diez kilómetros. => 03-11
Pasado mañana viajo a Quito. => 03-13
Fui al médico el lunes. => 03-09
El viernes que viene empiezo el curso. => 03-13
Estoy de vacaciones hasta el domingo. => until 03-15
Me mudé hace tres días. => 03-08
La boda es el 03/04/2027. => 2027-04-03
El verano pasado fuimos a Galicia. => 2025-06-01..2025-08-31
manana tengo un examen => 03-12
Morgen fahre ich nach Köln. => 03-12
Heute Morgen war ich laufen. => 03-11
Ich habe am Montag ein Fahrrad gekauft. => 03-09
Ich habe am Montag einen Termin. => 03-16
Vor drei Tagen bin ich umgezogen. => 03-08
Die Prüfung ist am 3.4. => 04-03
Ich bin vom 4. bis zum 23. Mai weg. => 05-04..05-23
Ende letzten Jahres war ich krank. => 2025-09-01..2025-12-31
In zwei Wochen ziehe ich um. => 03-25
Hier, j'ai vu un film. => 03-10
J'ai acheté un vélo lundi. => 03-09
Je pars vendredi. => 03-13
Je déménage dans deux semaines. => 03-25
L'été dernier, nous étions en Corse. => 2025-06-01..2025-08-31
Je suis à Lyon jusqu’à dimanche. => until 03-15
Le concert a lieu le 1er mai. => 05-01
Je reviens après-demain. => 03-13
Amanhã tenho uma prova. => 03-12
Comprei um carro na segunda-feira. => 03-09
Vou viajar na sexta. => 03-13
Vou me mudar daqui a duas semanas. => 03-25
No fim de semana passado fui à praia. => 03-07..03-08
Cheguei há três dias. => 03-08
我明天要去北京。 => 03-12
我下周五有面试。 => 03-20
三天前我感冒了。 => 03-08
我们上周一起吃了饭。 => 03-02..03-08
我上周一去了上海。 => 03-02
两个星期后我要搬家。 => 03-25
去年夏天我去了云南。 => 2025-06-01..2025-08-31
婚礼在２０２６年十二月五日。 => 12-05
我月底要交报告。 => 03-16..03-31
我 tomorrow 有 meeting => 03-12
"""

UNDATED = """
May I ask a question?
This may take a while, and these 2 may fail.
I had lunch with April and June.
They march to the sea.
The form says 03/04.
It is due on 03/04/2026.
Friday
Friday, maybe.
I play tennis every Friday.
I usually rest on Sunday.
I run on the weekends.
My birthday is on March 9.
I bought flowers for Friday.
I read the book in two days.
How many hours are in a week?
It was my last year of college.
The next day we left, and came back the following week.
It happened on a Tuesday.
The next weeks will be hard.
Upgrade to version 2.10.2024 or 3.11.
Summarise it in 2000 words.
I live on the 4th floor.
Add 3/4 cup of sugar.
The shop is open 24/7.
Call 555-2010-2015.
Open report-2026-03-09.xlsx and call date.today().
Run `sleep until tomorrow` now.
See https://example.com/2026/03/09/today for more.
today = load()
I read it in USA Today.
Play "Yesterday" again.
I use Spring Boot in my job.
It is due on February 30.
They arrived on 13 September nineteen seventy two.
Guten Morgen, wie geht es dir?
Am Morgen trinke ich Kaffee.
Ich bin hier.
Corro por la mañana.
Hoy en día todo es caro.
Los lunes voy al gimnasio.
J'ai été malade.
Le lundi, je fais du yoga.
É a segunda vez que tento.
我每周一去游泳。
我坐4号线上班。
写一首关于春天的诗
如今天气变暖了。
"""


@pytest.mark.parametrize(("text", "expected"), parse_cases(DATED))
def test_a_phrase_gets_its_days(text, expected):
    assert describe_dates(text) == expected


@pytest.mark.parametrize("text", UNDATED.strip().splitlines())
def test_what_is_ambiguous_or_no_time_gets_no_date(text):
    assert describe_dates(text) == ""


def test_a_month_is_not_given_this_year_when_another_year_is_named():
    assert describe_dates("In 2019 we married in May.") == "2019-01-01..2019-12-31"


def test_offsets_point_at_the_words_as_they_were_written():
    text = unicodedata.normalize("NFD", "İyi 🙂\n```\nx = 'today'\n```\nVuelvo pasado mañana. I left last Monday.")
    found = [unicodedata.normalize("NFC", text[phrase.start : phrase.stop]) for phrase in find_dates(text, WEDNESDAY)]
    assert found == ["pasado mañana", "last Monday"]


def test_summer_is_in_january_south_of_the_equator():
    sydney = WEDNESDAY.astimezone(ZoneInfo("Australia/Sydney"))
    assert describe_dates("We surfed last summer.", sydney) == "2025-12-01..02-28"


@pytest.mark.parametrize(
    ("text", "covered"),
    [
        ("I'm here until Sunday.", Period(date.min, date(2026, 3, 15))),
        ("I've been here since Monday.", Period(date(2026, 3, 9), date.max)),
        ("I must leave before Friday.", Period(date.min, date(2026, 3, 12))),
        ("I am free after Friday.", Period(date(2026, 3, 14), date.max)),
        ("I came two weeks ago.", Period(date(2026, 2, 22), date(2026, 2, 28))),
    ],
)
def test_covered_days_allow_for_open_ends_and_loose_counts(text, covered):
    assert [phrase.covered for phrase in find_dates(text, WEDNESDAY)] == [covered]


def test_a_time_without_a_zone_is_refused():
    with pytest.raises(ValueError, match="needs a time zone"):
        find_dates("tomorrow", datetime(2026, 3, 11))


def test_text_that_repeats_itself_does_not_nest_without_end():
    assert describe_dates("the end of " * 2000 + ". I leave tomorrow. " + "9" * 5000) == "03-12"
