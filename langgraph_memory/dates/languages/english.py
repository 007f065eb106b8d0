"""The words of time in English."""

from langgraph_memory.dates.languages.table import Language

ENGLISH = Language(
    past_form=r".{2,}[^e]ed|agreed",
    rows={
        "number": (
            "one; two, a couple [|of]; three; four; five; six; seven; eight; nine; ten; eleven; twelve; thirteen; "
            "fourteen; fifteen; sixteen; seventeen; eighteen; nineteen; twenty; twenty one; twenty two; twenty three; "
            "twenty four; twenty five; twenty six; twenty seven; twenty eight; twenty nine; thirty; thirty one"
        ),
        "ordinal": (
            "first; second; third; fourth; fifth; sixth; seventh; eighth; ninth; tenth; eleventh; twelfth; thirteenth; "
            "fourteenth; fifteenth; sixteenth; seventeenth; eighteenth; nineteenth; twentieth; twenty first; "
            "twenty second; twenty third; twenty fourth; twenty fifth; twenty sixth; twenty seventh; twenty eighth; "
            "twenty ninth; thirtieth; thirty first"
        ),
        "month": "january; february; march; april; may; june; july; august; september; october; november; december",
        "short_month": "jan; feb; mar; apr; ; jun; jul; aug; sep, sept; oct; nov; dec",
        "weekday": (
            "monday, mon; tuesday, tue, tues; wednesday, wed, weds; thursday, thu, thur, thurs; friday, fri; "
            "saturday; sunday"
        ),
        "weekdays": "mondays; tuesdays; wednesdays; thursdays; fridays; saturdays; sundays",
    },
    meanings={
        "one": {1: "a, an"},
        "named": {
            (-2, "day"): "[|the] day before yesterday, [|the] night before last",
            (-1, "day"): "yesterday, yday, last [night|evening]",
            (0, "day"): "today, tonight, this [morning|afternoon|evening]",
            (1, "day"): "tomorrow, tmrw, tommorow, tomorow",
            (2, "day"): "[|the] day after tomorrow",
        },
        "unit": {
            "day": "day[|s]",
            "week": "week[|s], wk[|s]",
            "weekend": "weekend[|s], wknd, wkend",
            "fortnight": "fortnight[|s]",
            "month": "month[|s]",
            "quarter": "quarter[|s]",
            "half": "half",
            "year": "year[|s], yr[|s]",
        },
        "season": {3: "spring", 6: "summer", 9: "autumn, fall", 12: "winter"},
        "holiday": {
            (12, 24): "christmas eve",
            (12, 25): "christmas [|day]",
            (12, 26): "boxing day",
            (12, 31): "new year['s|s] eve",
            (1, 1): "new year['s|s] day",
            (10, 31): "halloween",
            (2, 14): "valentine['s|s] day",
        },
        "easter": {0: "easter [|sunday]", 1: "easter monday"},
        "nearest": {-1: "[|this] past", 1: "[|this] coming, upcoming"},
        "shift": {-1: "last, past, this past, previous", 0: "this, current", 1: "next, coming, this coming, upcoming"},
        "shift_after": {-2: "before last", 2: "after next"},
        "week_shift": {1: "next"},
        "rolling": {-1: "the [past|last]"},
        "final": {-1: "last, final"},
        "offset": {1: "after, from", -1: "before"},
        "part": {
            "early": "early [|in], beginning of, start of",
            "middle": "mid, middle of",
            "late": "late [|in], end of",
            "earlier": "earlier [|in]",
            "later": "later [|in]",
            "rest": "rest of, remainder of",
        },
        "vague": {
            (0, 0): "earlier, [a few|some|several] [hours|minutes] ago, the [last|past] [|few] hour[|s]",
            (-1, 0): "the [last|past] day",
            (-3, 0): "[last|past] couple [|of] days",
            (-4, -1): "[|a] couple [|of] [days|nights] [ago|back]",
            (-6, 0): "all week",
            (-7, 0): "[last|past] few days",
            (-14, 0): "recently, lately, [last|past] several days, these days",
            (-18, 0): "[last|past] couple [|of] weeks",
            (-21, -4): "the other week",
            (-7, -1): "the other [day|night], [a few|few|some|several] days [ago|back]",
            (-42, -10): "[a few|few|some|several] weeks [ago|back]",
            (-35, 0): "the [last|past] [few|several] weeks, recent weeks",
            (-180, -40): "[a few|few|some|several] months [ago|back]",
            (-120, 0): "the [last|past] [few|several|couple|couple of] months, recent months",
            (0, 7): "the [next|coming] few days, the coming days",
            (0, 35): "the [next|coming] few weeks, the coming weeks",
        },
    },
    words={
        "plural": "weeks, months, quarters, years",
        "nights": "nights",
        "hours": "hour[|s], hr[|s]",
        "or": "or",
        "ongoing": "i'm, im, i am, we're, we are",
        "further": "another, more",
        "lasting": "for",
        "ordinal_mark": "st, nd, rd, th",
        "year_word": "the year [|of]",
        "quarter_letter": "q",
        "story": "[|the] following, that, [|the] same",
        "indefinite": "a, one, some, any, each, every",
        "now": "now, [|current] date, present",
        "inexact": "[more|less|fewer] than, at [least|most]",
        "of_after": "'s",
        "large_number": "hundred, thousand, forty, fifty, sixty, seventy, eighty, ninety",
        "ago": "ago, back",
        "hence": "from now, 's time, ' time",
        "within": "in",
        "about": "about, around, roughly, almost, nearly, exactly, just",
        "on": "on, over, at, due, dated",
        "in": "in, during, within, throughout, back in, over, around",
        "aim": "for, about, to",
        "of": "of",
        "partitive": "of",
        "the": "the",
        "from": "from",
        "to": "to, until, till, til, through, thru",
        "between": "between",
        "and": "and",
        "since": (
            "since, starting [|on|in|from], beginning [|on|in], commencing, as of, as from, as early as, "
            "no earlier than, on or after, effective"
        ),
        "since_past": "since",
        "starting": "from",
        "from_after": "on",
        "since_after": "onward[|s], [and|or] [later|after]",
        "until": "until, till, til, through, thru, by, up to, no later than, as late as, on or before",
        "before": "before, prior to, earlier than",
        "after": "after, later than",
        "idiom": (
            "today's [world|society|digital|age|economy|fast], black friday, good friday, cyber monday, 24/7, "
            "[on|by|for] 24/7, this may [,|or|and|to], to [march|fall|spring], spring [boot|framework], "
            "in spring [boot|framework|security|data], [coming|come|comes] up with, [for|of] the last time, "
            "like there's no tomorrow, [get|got|go|went|going|run|ran|talk|talked|work|worked|working] through"
        ),
        "doubtful": "may, march, mar, mon, wed, fall, spring",
        "measure": (
            "words, characters, tokens, lines, pages, people, times, points, items, steps, percent, dollars, euros, "
            "pounds, usd, eur, km, miles, meters, kg, calories, px, pixels, ms, seconds, minutes, hours, mb, gb, rpm, "
            "inch[|es], cup[|s], x, s"
        ),
        "hour_mark": "am, pm, a.m, p.m, o'clock",
        "hour": "at, morning, afternoon, evening, night",
        "other_calendar": "fiscal, financial, academic, lunar, bc, bce",
        "and_a_half": "and a half",
        "possessive": "my, your, his, her, our, their, its",
        "duration": (
            "how [to|many|much|long|can|do], times, first time, once, twice, learn, there are, plan to learn, best, "
            "worst, can be, per"
        ),
        "past": (
            "i read, was, were, did, didn, had, hadn, wasn, weren, been, went, saw, met, got, came, took, made, said, "
            "told, gave, found, left, bought, brought, sold, paid, ran, ate, drank, flew, drove, rode, swam, spoke, "
            "wrote, sent, spent, lost, won, broke, fell, felt, began, became, caught, slept, woke, heard, thought, "
            "taught, knew, kept, held, built, forgot, threw, sang, stood, wore, chose, quit, died, done, seen, gone"
        ),
        "future": (
            "will, 'll, won't, shall, going to, gonna, is, am, 'm, are, 're, [it|that|what|there|he|she|who]'s, let's, "
            "want[|s], need[|s], plan[|s], planning, hope, must, should, can, have to, has to, have got, 've got, due, "
            "remind me to, schedule, please, see you, looking forward, deadline, would like, 'd like, "
            "help me [prepare|plan|pack|get ready]"
        ),
        "present": (
            "have, has, start[|s], begins, ends, leave[|s], arrive[|s], come[|s], fly, flies, move[|s], meet, opens, "
            "expires, book, appointment, coming"
        ),
        "habit": (
            "weekends, every, each, always, usually, often, normally, typically, weekly, monthly, yearly, annually, "
            "birthday, anniversary, born, i work, used to"
        ),
        "tenseless": (
            "hundred, speed, indeed, tired, excited, worried, interested, supposed, based, united, advanced, stressed, "
            "scared"
        ),
        "article": "a, an, the, my, your, our, their, his",
        "clause": "but, and, because, so, although, though, while, then",
        "arranged": (
            "booked, reserved, scheduled, rescheduled, planned, arranged, set, postponed, moved, pushed, extended, "
            "due, invited, ordered, ticket[|s], excited, signed up, registered, enrolled, entered, accepted, agreed, "
            "promised, confirmed, rsvp[|ed], volunteered"
        ),
        "relative": "that, which, who",
        "moved": "moved, rescheduled, postponed, pushed, changed, shifted, switched",
        "asking": (
            "what, which, when, who, where, how, show, list, recap, summari[s|z]e, summary, recall, remember, go over, "
            "anything, continue, pick up, resume"
        ),
        "opening": (
            "[remind|tell|show|give|help|get|read] me, catch me up, fill me in, [walk|take|run] me through, "
            "[pull|look|dig|call] up, [read|play] back, [refresh|jog] my memory, sum up"
        ),
        "said": (
            "say, said, saying, tell, told, telling, mention[|ed], talk[|ed|ing], discuss[|ed|ing|ion|ions], "
            "ask[|ed|ing], chat[|s|ted|ting], conversation[|s], speak, spoke, bring up, brought up, came up, "
            "share[|d], wrote, message[|s|d], cover[|ed], go over, went over, suggest[|ed], recommend[|ed], "
            "recap, rundown, sent you, from me, question[|s], on about, topic[|s], "
            "[you|u] [learn|learned|learnt|hear|heard|note|noted|remember|recall]"
        ),
        "personal": (
            "i, me, my, mine, we, us, our, "
            "you [say|said|tell|told|suggest|suggested|recommend|recommended|mention|mentioned|give|gave]"
        ),
        "when": "when, how long",
        "how": "how [has|have|did], [has|have|did] my, what [has|have|'s], what changed, ways",
        "last_time": "last time, previous time",
        "last_chat": (
            "[last|previous|prior|latest|most recent|earlier] [chat|conversation|discussion], "
            "our [last|previous|latest|most recent] [talk|session|exchange], we [left|leave] off, "
            "we last [spoke|talked|chatted|discussed], we last [talk|speak|discuss|chat], where were we"
        ),
        "upcoming": (
            "coming up, upcoming, lies ahead, [what's|what is] ahead, [what's|what is] next for me, "
            "[on|in] my [calendar|schedule|agenda], my plans, i have planned, i got planned, anything planned, "
            "[plans|appointments|deadlines|events] do i have, any [plans|appointments|deadlines], due soon, "
            "happening soon, on the horizon, look forward to"
        ),
        "change": "i used to, did i [use|used] to, history of my",
        "over_time": "over time, over the [years|months]",
        "change_verb": "change[|d], evolve[|d], shifted, progressed, developed, improved",
        "daytime": "morning, afternoon, evening, night, earlier, later, back, ago",
        "frame": (
            "happen[|ed|ing|s], going on, doing, done, up to, plan[|s|ned|ning], schedule[|d], thing[|s], stuff, "
            "everything, something, again, go, went, get, got, know, exactly, quick, briefly, else, soon, "
            "day, week, time, whatever, pls, kind, sort, main, mostly, so far, toward[|s], note[|s], highlight[|s], "
            "update[|s], log, history, overview, review, forgot, wonder, like, u, wat"
        ),
        "common": (
            "i, you, he, she, it, they, them, that, this, these, those, there, here, is, am, are, was, were, be, been, "
            "do, does, did, didn, don, have, has, had, will, would, can, could, should, may, not, no, yes, or, if, as, "
            "with, without, by, up, out, off, all, any, some, just, also, very, please, why, hey, hi, thanks, ok, 's, "
            "'ll, 'm, 're, 've, 'd, 't, let"
        ),
    },
)
