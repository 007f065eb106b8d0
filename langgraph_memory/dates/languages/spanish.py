"""The words of time in Spanish."""

from langgraph_memory.dates.languages.table import Language

SPANISH = Language(
    is_day_first=True,
    past_form=r".{2,}(é|ó|í|aste|iste|aron|ieron|aba|aban|ábamos)",
    future_form=r".+([aei]r|dr|br)(é|á|ás|án|emos)(?<!queremos)",
    rows={
        "number": (
            "uno, un, una; dos, un par de; tres; cuatro; cinco; seis; siete; ocho; nueve; diez; once; doce; trece; "
            "catorce; quince; dieciséis; diecisiete; dieciocho; diecinueve; veinte; veintiuno, veintiún; veintidós; "
            "veintitrés; veinticuatro; veinticinco; veintiséis; veintisiete; veintiocho; veintinueve; treinta; "
            "treinta y [un|uno]"
        ),
        "ordinal": (
            "primer[|o|a|os|as]; segund[o|a]; tercer[|o|a]; cuart[o|a]; quint[o|a]; sext[o|a]; séptim[o|a]; "
            "octav[o|a]; noven[o|a]; décim[o|a]"
        ),
        "month": (
            "enero; febrero; marzo; abril; mayo; junio; julio; agosto; septiembre, setiembre; octubre; noviembre; "
            "diciembre"
        ),
        "short_month": "ene; feb; mar; abr; may; jun; jul; ago; sep, sept; oct; nov; dic",
        "weekday": "lunes; martes; miércoles; jueves; viernes; sábado; domingo",
    },
    meanings={
        "named": {
            (-2, "day"): "anteayer, antier, antes de ayer, anteanoche",
            (-1, "day"): "ayer, anoche",
            (0, "day"): "hoy, esta [mañana|tarde|noche]",
            (1, "day"): "mañana",
            (2, "day"): "pasado mañana",
        },
        "unit": {
            "day": "día[|s]",
            "week": "semana[|s]",
            "weekend": "fin de semana, fines de semana, finde",
            "fortnight": "quincena[|s]",
            "month": "mes[|es]",
            "quarter": "trimestre[|s]",
            "half": "semestre[|s], mitad",
            "year": "año[|s]",
        },
        "season": {3: "primavera", 6: "verano", 9: "otoño", 12: "invierno"},
        "holiday": {
            (12, 24): "nochebuena",
            (12, 25): "navidad",
            (12, 31): "nochevieja",
            (1, 1): "año nuevo",
            (1, 6): "día de reyes",
            (2, 14): "[|día de] san valentín",
        },
        "shift": {-1: "pasad[o|a|os|as], últim[o|a|os|as]", 0: "est[e|a]", 1: "próxim[o|a|os|as]"},
        "shift_after": {
            -2: "antepasad[o|a]",
            -1: "pasad[o|a]",
            0: "actual, en curso",
            1: "próxim[o|a], que viene, que entra, entrante",
        },
        "plural_shift": {-1: "últim[os|as]", 1: "próxim[os|as]"},
        "final": {-1: "últim[o|a|os|as]"},
        "offset": {1: "después [de|del], a partir [de|del]", -1: "antes [de|del]"},
        "part": {
            "early": "[|a] [principio|principios|inicio|inicios|comienzo|comienzos|primeros]",
            "middle": "[|a] mediados",
            "late": "[|a] [fin|fines|final|finales]",
            "earlier": "más temprano",
            "rest": "resto, lo que queda",
            "later": "más [tarde|adelante]",
        },
        "vague": {
            (0, 0): "hace [un rato|unas horas], más temprano",
            (-21, -4): "la otra semana",
            (-14, 0): "recientemente, últimamente, hace poco, [estos|los últimos] días",
            (-7, -1): "el otro día, hace [unos|algunos|pocos|unos pocos] días",
            (-42, -10): "hace [unas|algunas] semanas",
            (-35, 0): "las últimas semanas",
            (-180, -40): "hace [unos|algunos] meses",
            (-120, 0): "los últimos meses",
            (0, 7): "los próximos días",
            (0, 35): "las próximas semanas",
        },
        "easter": {-2: "viernes santo", 0: "pascua"},
        "nearest": {-1: "este pasado", 1: "este próximo"},
    },
    words={
        "ordinal_mark": "º, ª, .º, .ª, °, ro, er, do, to",
        "day_word": "día",
        "year_word": "año",
        "quarter_letter": "t, q",
        "plural": "semanas, meses, trimestres, años",
        "nights": "noches",
        "hours": "hora[|s]",
        "or": "o",
        "ongoing": "estoy, estamos, tomo",
        "further": "otr[os|as]",
        "lasting": "por, durante",
        "story": "es[e|a], aquel[|la], mism[o|a], siguiente",
        "story_after": "siguiente, anterior",
        "indefinite": "un, cada, algún, los",
        "now": "ahora, la fecha",
        "inexact": "[más|menos] de",
        "large_number": "mil, cuarenta, cincuenta, sesenta, setenta, ochenta, noventa",
        "ago": "atrás",
        "ago_before": "hace",
        "hence_before": "dentro de, de aquí a",
        "within": "en",
        "about": "un[os|as], casi, como, aproximadamente, más o menos",
        "on": "el",
        "in": "en, durante",
        "aim": "para, sobre, al",
        "of": "de, del",
        "partitive": "de, del",
        "the": "el, la",
        "from": "de, del, desde",
        "to": "a, al, hasta",
        "between": "entre",
        "and": "y",
        "since": (
            "desde, a partir [de|del], empezando, comenzando, que [empieza|comienza|inicia|va del], tan pronto como"
        ),
        "since_past": "desde",
        "since_after": "en adelante, [y|o] [después|posterior|más tarde]",
        "until": "hasta, a más tardar, tan tarde como, no más tarde [de|del|que]",
        "before": "antes [de|del], anterior [a|al|de]",
        "after": "después [de|del], posterior [a|al], tras",
        "idiom": (
            "[la|una|cada|toda|aquella|esa|media|buena|misma|otra] mañana, "
            "[por|en|de|a|para|desde|hasta|durante] la mañana, [muy|turno|horario] de mañana, el mañana, "
            "el día de mañana, hoy [en|por] [día|hoy], hoy día, santo domingo, 24/7, por última vez"
        ),
        "doubtful": "mar, may",
        "measure": (
            "palabras, caracteres, líneas, páginas, personas, veces, puntos, pasos, por ciento, euros, dólares, pesos, "
            "km, metros, kg, calorías, minutos, horas"
        ),
        "hour_mark": "h, am, pm",
        "other_calendar": "fiscal, escolar, académico, lunar",
        "and_a_half": "y medi[o|a]",
        "possessive": "mi, mis, tu, tus, su, sus, nuestr[o|a|os|as]",
        "duration": "cómo, cuánt[o|a|os|as], veces, primera vez, aprender, hay",
        "past": (
            "fui, fue, fuiste, fuimos, fueron, era, eran, estuv[e|o|iste|imos|ieron], tuv[e|o|iste|imos|ieron], hice, "
            "hizo, hiciste, hicimos, dije, dijo, dijiste, dijimos, vi, vio, vimos, di, dio, vine, vino, puse, puso, "
            "pude, pudo, hubo, había, tenía, he, ha, has, hemos, han, hablamos, comimos, conocimos"
        ),
        "future": (
            "voy, vas, va, vamos, van, iré, quiero, quiere, necesito, [tengo|tiene|tenemos] que, debo, debe, pienso, "
            "planeo, espero, nos vemos, recuérdame que, puedes, podemos, por favor"
        ),
        "present": (
            "es, son, está, estoy, tengo, tiene[|s], tenemos, hay, empiez[o|a], comienza, termina, salgo, sale, "
            "lleg[o|a], viene[|n], vuelvo, viajo, vence, me mudo, me caso, cita"
        ),
        "habit": (
            "fines de semana, cada, siempre, normalmente, suelo, suele, todos los, cumpleaños, aniversario, nací, nació"
        ),
        "tenseless": (
            "café, bebé, josé, aquí, allí, ahí, así, sí, esquí, porqué, este, oeste, chiste, triste, existe, "
            "contraste, sofá, mamá, papá"
        ),
        "article": "el, un, una, mi, tu, su, del, al",
        "clause": "pero, y, porque, aunque, mientras, así que",
        "arranged": (
            "reserv[é|ado|ada|amos], program[é|ado|ada], agend[é|ado|ada], planead[o|a], previst[o|a], "
            "aplaz[ó|ado|ada|aron], pospus[e|o|ieron], entradas, billetes, inscrib[í|imos], apunt[é|ado|ada], "
            "acept[é|ado]"
        ),
        "relative": "que",
        "moved": "aplaz[ó|ado|ada|aron], pospus[e|o|ieron], cambi[é|ó|aron|ado], mov[í|ió|ieron|ido]",
        "asking": "qué, cuál[|es], cuándo, quién, dónde, cómo, recuerdas, resume[|n], sigamos, retomemos",
        "opening": "recuérdame, te acuerdas, dime, muéstrame, resúmeme",
        "said": (
            "dij[e|o|iste|imos], dicho, cont[é|aste|ado], habl[é|amos|aste|ado|ando|ábamos], mencion[é|aste|ado], "
            "coment[é|aste|amos|ado], pregunt[é|aste|ado], ped[í|ido], charla[|mos], conversa[ción|ciones|mos], "
            "discutimos, escribí, recomendaste, sugeriste"
        ),
        "personal": (
            "yo, me, mi, mis, mí, te, nos, nuestr[o|a|os|as], tengo, tenemos, tenía, hice, hicimos, dije, conté, "
            "hablé, hablamos, mencioné, pregunté, fui, estuve, tuve, compré, comí, he, hemos, solía, "
            "estuvimos, estábamos, vimos, tratamos, trabajamos, quería, pedí, escribí"
        ),
        "when": "cuándo",
        "how": "cómo, qué ha, [ha|han] cambiado mi[|s]",
        "last_time": "última vez, vez [pasada|anterior], otra vez que",
        "last_chat": (
            "última [conversación|charla], [conversación|charla] [anterior|pasada], último chat, "
            "[lo dejamos|nos quedamos]"
        ),
        "upcoming": (
            "se [viene|acerca|avecina], próximamente, por delante, mi agenda, mis planes, planes tengo, "
            "tengo [planeado|previsto|pendiente|programado], próxim[os|as] [planes|citas|eventos|compromisos]"
        ),
        "change": "solía",
        "over_time": "con el tiempo, a lo largo del tiempo, con los años",
        "change_verb": "cambiado, cambi[ó|aron], evolucionado, evolucionó",
        "daytime": "la mañana, tarde, noche",
        "frame": (
            "pas[ó|a|ado|ará], ocurrió, sucedió, hacer, hecho, plan[|es], planeado, previsto, cosa[|s], tema[|s], "
            "algo, todo, pronto"
        ),
        "common": (
            "que, se, lo, le, les, las, tú, él, ella, usted, es, son, era, fue, está, estoy, estaba, estuvimos, "
            "estar[é|á], ser, será, hay, ha, has, han, voy, va, vamos, con, sin, por, no, sí, si, o, más, muy, ya, "
            "eso, esto, también, hola, gracias, favor, puede[|s], acerca, fuera, volver[é|á], ir[é|á]"
        ),
    },
)
