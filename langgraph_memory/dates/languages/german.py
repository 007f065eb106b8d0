"""The words of time in German."""

from langgraph_memory.dates.languages.table import Language

GERMAN = Language(
    is_day_first=True,
    past_form=r"(an|auf|aus|ab|ein|mit|um|vor|zu|zurück|weg|fest|teil|kennen|statt)?ge.{3,}(t|en)",
    rows={
        "number": (
            "ein[|e|em|er|en]; zwei; drei; vier; fünf; sechs; sieben; acht; neun; zehn; elf; zwölf; dreizehn; "
            "vierzehn; fünfzehn; sechzehn; siebzehn; achtzehn; neunzehn; zwanzig; einundzwanzig; zweiundzwanzig; "
            "dreiundzwanzig; vierundzwanzig; fünfundzwanzig; sechsundzwanzig; siebenundzwanzig; achtundzwanzig; "
            "neunundzwanzig; dreißig; einunddreißig"
        ),
        "ordinal": (
            "erste[|n|r|s]; zweite[|n|r|s]; dritte[|n|r|s]; vierte[|n|r|s]; fünfte[|n|r|s]; sechste[|n|r|s]; "
            "siebte[|n|r|s]; achte[|n|r|s]; neunte[|n|r|s]; zehnte[|n|r|s]; elfte[|n|r|s]; zwölfte[|n|r|s]; "
            "dreizehnte[|n|r|s]; vierzehnte[|n|r|s]; fünfzehnte[|n|r|s]; sechzehnte[|n|r|s]; siebzehnte[|n|r|s]; "
            "achtzehnte[|n|r|s]; neunzehnte[|n|r|s]; zwanzigste[|n|r|s]; einundzwanzigste[|n|r|s]; "
            "zweiundzwanzigste[|n|r|s]; dreiundzwanzigste[|n|r|s]; vierundzwanzigste[|n|r|s]; "
            "fünfundzwanzigste[|n|r|s]; sechsundzwanzigste[|n|r|s]; siebenundzwanzigste[|n|r|s]; "
            "achtundzwanzigste[|n|r|s]; neunundzwanzigste[|n|r|s]; dreißigste[|n|r|s]; einunddreißigste[|n|r|s]"
        ),
        "month": (
            "januar, jänner; februar; märz, maerz; april; mai; juni; juli; august; september; oktober; november; "
            "dezember"
        ),
        "short_month": "jan; feb; mär, mrz; apr; ; jun; jul; aug; sep, sept; okt; nov; dez",
        "weekday": (
            "montag[|morgen| morgen|mittag|nachmittag|abend]; dienstag[|morgen| morgen|mittag|nachmittag|abend]; "
            "mittwoch[|morgen| morgen|mittag|nachmittag|abend]; donnerstag[|morgen| morgen|mittag|nachmittag|abend]; "
            "freitag[|morgen| morgen|mittag|nachmittag|abend]; "
            "[samstag|sonnabend][|morgen| morgen|mittag|nachmittag|abend]; "
            "sonntag[|morgen| morgen|mittag|nachmittag|abend]"
        ),
    },
    meanings={
        "named": {
            (-3, "day"): "vorvorgestern",
            (-2, "day"): "vorgestern [|morgen]",
            (-1, "day"): "gestern [|morgen], letzte nacht",
            (0, "day"): "heute [|morgen]",
            (1, "day"): "morgen",
            (2, "day"): "übermorgen, uebermorgen",
        },
        "unit": {
            "day": "tag[|e|en|es]",
            "week": "woche[|n]",
            "weekend": "wochenende[|n]",
            "month": "monat[|e|en]",
            "quarter": "quartal[|e|en]",
            "half": "halbjahr, hälfte",
            "year": "jahr[|e|en]",
        },
        "genitive": {"month": "monats", "quarter": "quartals", "year": "jahres"},
        "season": {3: "frühling, frühjahr", 6: "sommer", 9: "herbst", 12: "winter"},
        "holiday": {
            (12, 24): "heiligabend",
            (12, 25): "weihnachten",
            (12, 31): "silvester",
            (1, 1): "neujahr",
            (1, 6): "heilige drei könige, dreikönigstag",
            (2, 14): "valentinstag",
            (10, 3): "tag der deutschen einheit",
            (11, 1): "allerheiligen",
            (12, 6): "nikolaustag",
        },
        "shift": {
            -2: "vorletzte[|m|n|r|s]",
            -1: "letzte[|m|n|r|s], vergangene[|m|n|r|s], vorige[|m|n|r|s]",
            0: "diese[|m|n|r|s], laufende[|m|n|r|s]",
            1: "[nächste|naechste][|m|n|r|s], kommende[|m|n|r|s]",
            2: "übernächste[|m|n|r|s]",
        },
        "final": {-1: "letzte[|m|n|r|s]"},
        "offset": {1: "nach", -1: "vor"},
        "part": {"early": "anfang", "middle": "mitte", "late": "ende", "rest": "rest", "later": "später"},
        "vague": {
            (0, 0): "vorhin, vor [ein paar|einigen] stunden",
            (-14, 0): "kürzlich, vor kurzem, in letzter zeit, den letzten tagen",
            (-7, -1): "neulich, letztens, vor [ein paar|einigen|wenigen] tagen",
            (-42, -10): "vor [ein paar|einigen] wochen",
            (-35, 0): "den letzten wochen",
            (-180, -40): "vor [ein paar|einigen] monaten",
            (-120, 0): "den letzten monaten",
            (0, 7): "den [nächsten|kommenden] tagen",
            (0, 35): "den [nächsten|kommenden] wochen",
        },
        "easter": {
            -52: "weiberfastnacht",
            -50: "fastnachtssamstag",
            -49: "fastnachtssonntag",
            -48: "rosenmontag",
            -46: "aschermittwoch",
            -2: "karfreitag",
            0: "ostern, ostersonntag",
            1: "ostermontag",
            39: "christi himmelfahrt",
            49: "pfingsten, pfingstsonntag",
            50: "pfingstmontag",
        },
        "week_shift": {1: "[nächste|naechste][m|n|r]", 2: "übernächste[m|n|r]"},
    },
    words={
        "ordinal_mark": ".",
        "year_word": "jahr[|e|es]",
        "quarter_letter": "q",
        "plural": "wochen, monate[|n], jahre[|n]",
        "nights": "nächten",
        "hours": "stunde[|n]",
        "or": "oder",
        "ongoing": "ich [bin|nehme], wir sind",
        "further": "weitere, noch",
        "lasting": "für",
        "story": "folgende[|m|n|r|s], selbe[|n], gleiche[|n], jene[|m|n|r|s]",
        "story_after": "darauf, danach, davor, zuvor",
        "indefinite": "eine[m|n], jede[m|n]",
        "now": "jetzt",
        "inexact": "[mehr|weniger] als",
        "ago": "her",
        "ago_before": "vor",
        "within": "in",
        "about": "etwa, ungefähr, circa, ca., fast, genau, knapp, gut, rund",
        "on": "am, an, den, übers",
        "in": "im, in, während",
        "aim": "für, fürs, auf, zum, über",
        "of": "des, der",
        "partitive": "des, meines, meiner, von",
        "the": "der, die, das, dem, den, des",
        "from": "von, vom",
        "to": "bis [|zum|zur|zu]",
        "between": "zwischen",
        "and": "und",
        "since": "seit, ab",
        "since_past": "seit",
        "from_after": "an",
        "until": "bis [|zum|zur|zu], spätestens [|am]",
        "before": "vor",
        "after": "nach",
        "idiom": (
            "[guten|am|jeden|der|den|dem|einen|eines|ein|zum|frühen|schönen|nächsten|gegen] morgen, "
            "[am|den] [nächsten|frühen] morgen, morgen!, morgen zusammen, zum letzten mal, 24/7"
        ),
        "measure": (
            "wörter[|n], worte[|n], zeichen, zeilen, seiten, personen, leute, mal, punkte, schritte[|n], prozent, "
            "euro, dollar, km, meter[|n], kg, kalorien, minuten, stunden"
        ),
        "hour_mark": "uhr, h",
        "other_calendar": "geschäftsjahr, schuljahr",
        "possessive": "[mein|dein|sein|ihr|unser][|e|em|en|er|es]",
        "duration": "wie, mal, lernen, schaffen",
        "past": (
            "war[|st|en|t], hatte[|st|n], wurde[|n], ging[|en], kam[|en], sah[|en], traf[|en], fuhr[|en], flog[|en], "
            "gab, sagte[|st|n], machte[|n], kaufte[|n], fand, sprach[|en], schrieb, begann, besucht, besprochen, "
            "erzählt, erwähnt, verloren, verkauft, bekommen, begonnen, bestanden, bestellt, bezahlt, erhalten, "
            "erledigt, passiert, repariert, telefoniert, vergessen, verletzt, empfohlen, unterhalten, getan"
        ),
        "future": (
            "werde[|n], wirst, wird, will, wollen, möchte[|n], muss, müssen, soll, plane, geplant, fällig, bitte, "
            "lass uns, können, kann"
        ),
        "present": (
            "ist, bin, sind, habe[|n], hat, hab, komme[|n], kommt, gehe[|n], geht, fahre[|n], fährt, fliege[|n], "
            "fliegt, ziehe[|n], treffe[|n], besuche[|n], beginnt, fange, fängt, endet, findet, steht, heirate[|n], "
            "sehen uns, termin"
        ),
        "habit": "wochenenden, jede[|m|n|r|s], immer, meistens, normalerweise, geburtstag, jahrestag, geboren",
        "tenseless": (
            "gegen, gehört, gefällt, gehen, geben, gelten, genießen, gewinnen, gesamt, gesamten, insgesamt, "
            "geschlossen, geöffnet, gespannt"
        ),
        "article": "ein[|e|en|em|er], mein[|e|en|em|er]",
        "clause": "aber, und, weil, denn, obwohl, dass",
        "arranged": (
            "gebucht, reserviert, geplant, vereinbart, verschoben, verlegt, angesetzt, eingeladen, karten, freue, "
            "angemeldet, zugesagt"
        ),
        "moved": "verschoben, verlegt",
        "asking": (
            "was, welche[|m|n|r|s], wann, wer, wo, wie, worüber, worum, wovon, woran, erinnerst du dich, "
            "weißt du noch, zeig[|e], fass[|e], zusammenfassung"
        ),
        "opening": "erinnere mich, [sag|zeig|zeige|erzähl|gib] mir",
        "said": (
            "gesagt, sagte[|st|n], erzählt[|e], erwähnt[|e], gesprochen, sprachen, besprochen, geredet, gefragt, "
            "fragte, geschrieben, unterhalten, gespräch[|e|s], unterhaltung, chat, empfohlen, vorgeschlagen"
        ),
        "personal": "ich, mir, mich, wir, uns, [mein|unser][|e|em|en|er|es]",
        "when": "wann",
        "how": "wie, was hat, hat sich",
        "last_time": "letzte[|s|n] mal, vorige[|s|n] mal, zuletzt",
        "last_chat": (
            "[letzte|vorige|vorherige][|m|n|r|s] [gespräch|unterhaltung|chat], stehen geblieben, stehengeblieben"
        ),
        "upcoming": (
            "steht [|bei mir|für mich|noch|bald] an, ansteht, anstehende[|n], demnächst, als nächstes an, "
            "bevorstehende[|n], kommt auf mich zu, meine [pläne|termine], meinem kalender, termine habe ich, "
            "habe ich [vor?|geplant]"
        ),
        "change": "ich früher",
        "over_time": "im laufe der [zeit|jahre], mit der zeit, über die [zeit|jahre]",
        "change_verb": "verändert, geändert, entwickelt",
        "daytime": "morgen, früh, vormittag, mittag, nachmittag, abend, nacht",
        "frame": (
            "passiert, los, gemacht, getan, mache[|n], geplant, steht, ging, alles, etwas, dinge, thema, themen, "
            "zusammen, nochmal, bald, vor"
        ),
        "common": (
            "du, dir, dich, er, sie, es, ihr, man, sich, ist, bin, bist, sind, war, waren, habe, hab, hast, hat, "
            "haben, hatte[|n], wird, werde, kann[|st], nicht, kein[|e], ja, nein, oder, mit, ohne, zu, zur, bei, beim, "
            "aus, um, auch, noch, schon, nur, so, da, hier, mal, sehr, bitte, danke, hallo, zurück, weg"
        ),
    },
)
