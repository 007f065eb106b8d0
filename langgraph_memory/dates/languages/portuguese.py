"""The words of time in Portuguese."""

from langgraph_memory.dates.languages.table import Language

PORTUGUESE = Language(
    is_day_first=True,
    past_form=r".{2,}(ei|ou|eu|iu|aram|eram|iram|ava|avam|ámos)",
    future_form=r"(?!(prepa|compa|espe|pa|ti|decla|repa|conside|reti)rei).+[aei]r(ei|á|ás|ão|emos)(?<!queremos)",
    rows={
        "number": (
            "um, uma; dois, duas; três; quatro; cinco; seis; sete; oito; nove; dez; onze; doze; treze; catorze, "
            "quatorze; quinze; dezesseis, dezasseis; dezessete, dezassete; dezoito; dezenove, dezanove; vinte; "
            "vinte e um; vinte e dois; vinte e três; vinte e quatro; vinte e cinco; vinte e seis; vinte e sete; "
            "vinte e oito; vinte e nove; trinta; trinta e um"
        ),
        "ordinal": "primeir[o|a|os|as]; segund[o|a]; terceir[o|a]; quart[o|a]",
        "month": "janeiro; fevereiro; março; abril; maio; junho; julho; agosto; setembro; outubro; novembro; dezembro",
        "short_month": "jan; fev; mar; abr; mai; jun; jul; ago; set; out; nov; dez",
        "weekday": (
            "segunda [|feira]; terça [|feira]; quarta [|feira]; quinta [|feira]; sexta [|feira]; sábado; domingo"
        ),
    },
    meanings={
        "named": {
            (-2, "day"): "anteontem, antes de ontem",
            (-1, "day"): "ontem, noite passada",
            (0, "day"): "hoje, [esta|nesta] [manhã|tarde|noite]",
            (1, "day"): "amanhã",
            (2, "day"): "depois de amanhã",
        },
        "unit": {
            "day": "dia[|s]",
            "week": "semana[|s]",
            "weekend": "[fim|final|fins|finais] de semana, fds",
            "month": "mês, meses",
            "quarter": "trimestre[|s]",
            "half": "semestre[|s], metade",
            "year": "ano[|s]",
        },
        "season": {3: "primavera", 6: "verão", 9: "outono", 12: "inverno"},
        "holiday": {(12, 24): "véspera de natal", (12, 25): "dia de natal", (12, 31): "réveillon", (1, 1): "ano novo"},
        "shift": {-1: "últim[o|a|os|as]", 0: "[|n|d]est[e|a], [|n]ess[e|a]", 1: "próxim[o|a|os|as]"},
        "shift_after": {-2: "retrasad[o|a]", -1: "passad[o|a]", 0: "atual", 1: "que vem, próxim[o|a]"},
        "plural_shift": {-1: "últim[os|as]", 1: "próxim[os|as]"},
        "final": {-1: "últim[o|a|os|as]"},
        "offset": {1: "depois [de|do|da], após, a partir de", -1: "antes [de|do|da]"},
        "part": {
            "early": "início, começo, princípio",
            "middle": "meados, meio",
            "late": "fim, final, fins, finais",
            "rest": "resto",
        },
        "vague": {
            (0, 0): "mais cedo, [há|faz] algumas horas, agora há pouco",
            (-14, 0): "recentemente, ultimamente, [nos|nestes] últimos dias, esses dias",
            (-7, -1): "outro dia, [há|faz] [uns|alguns|poucos] dias, [uns|alguns] dias atrás",
            (-42, -10): "[há|faz] [umas|algumas] semanas",
            (-35, 0): "nas últimas semanas",
            (-180, -40): "[há|faz] [uns|alguns] meses",
            (-120, 0): "nos últimos meses",
            (0, 7): "nos próximos dias",
            (0, 35): "nas próximas semanas",
        },
        "easter": {0: "páscoa"},
    },
    words={
        "ordinal_mark": "º, ª, .º, .ª, °",
        "day_word": "dia",
        "year_word": "ano [|de]",
        "quarter_letter": "t",
        "plural": "semanas, meses, anos",
        "nights": "noites",
        "hours": "hora[|s]",
        "or": "ou",
        "ongoing": "[|eu] [estou|tô|tomo], estamos",
        "further": "mais",
        "lasting": "por, durante",
        "story": "[|n]aquel[e|a], mesm[o|a]",
        "story_after": "seguinte, anterior",
        "indefinite": "[|n]um[|a], cada, tod[o|a]",
        "now": "agora",
        "inexact": "[mais|menos] de",
        "of_this": "dest[e|a], dess[e|a]",
        "large_number": "mil, quarenta, cinquenta, sessenta, setenta, oitenta, noventa",
        "ago": "atrás",
        "ago_before": "há, faz",
        "hence_before": "daqui [|a], dentro de",
        "within": "em",
        "about": "uns, umas, quase, cerca de, mais ou menos",
        "on": "no, na, em",
        "in": "em, no, na, nos, nas, durante",
        "aim": "para, pra, pro, sobre",
        "of": "de, do, da",
        "partitive": "de, do, da",
        "the": "o, a, os",
        "from": "de, do, da, desde",
        "to": "a, ao, à, até",
        "between": "entre",
        "and": "e",
        "since": "desde, a partir [de|do|da]",
        "since_past": "desde",
        "since_after": "em diante",
        "until": "até [|ao|à]",
        "before": "antes [de|do|da]",
        "after": "depois [de|do|da], após",
        "idiom": "hoje em dia, o amanhã, sexta feira santa, pela última vez, 24/7",
        "doubtful": "segunda, quarta, quinta, sexta, mar, set, out, dez",
        "measure": (
            "palavras, caracteres, linhas, páginas, pessoas, vezes, pontos, passos, por cento, euros, dólares, reais, "
            "km, metros, kg, calorias, minutos"
        ),
        "hour_mark": "h, hora[|s]",
        "hour": "às, à, de manhã, eu, vou, tenho, fui, [da|desta] [semana|próxima]",
        "other_calendar": "fiscal, letivo, escolar",
        "and_a_half": "e mei[o|a]",
        "possessive": "meu[|s], minha[|s], seu[|s], sua[|s], teu, tua, noss[o|a|os|as]",
        "duration": "como, quant[o|a|os|as], vezes, primeira vez, aprender",
        "past": (
            "fui, foi, fomos, foram, era, estive, esteve, tive, teve, tivemos, tinha, fiz, fez, fizemos, disse, vi, "
            "viu, vimos, vim, veio, dei, deu, houve, li, comi, corri, perdi, recebi, conheci, escrevi, vendi, pedi, "
            "saí, caí, assisti, falamos, conversamos"
        ),
        "future": (
            "vou, vai, vamos, vão, irei, quero, quer, preciso, [tenho|tem|temos] [que|de], devo, pretendo, planejo, "
            "espero, pode, podemos, por favor"
        ),
        "present": (
            "é, são, está, estou, tenho, tem, temos, começa, termina, saio, sai, cheg[o|a], volto, viajo, vence, "
            "me mudo, consulta"
        ),
        "habit": "cada, sempre, normalmente, geralmente, costumo, tod[os|as] [os|as], aniversário, nasci, nasceu",
        "tenseless": "estou, museu, pneu, europeu, ateu, vôlei, hóquei",
        "article": "o, um, uma, meu, minha, do, da",
        "clause": "mas, e, porque, embora, enquanto, então",
        "arranged": (
            "reserv[ei|ado|ada|amos], marqu[ei], marcad[o|a], agend[ei|ado|ada], planejad[o|a], previst[o|a], "
            "adi[ei|ou|ado|ada|aram], remarc[ado|ada|ou], ingressos, inscrev[i|emos], aceitei"
        ),
        "relative": "que",
        "moved": "adi[ei|ou|ado|ada|aram], remarc[ado|ada|ou], remarquei",
        "asking": (
            "o que, sobre o que, qual, quais, quando, quem, onde, como, lembra[|s], mostr[e|a], resum[a|e|o], "
            "vamos continuar"
        ),
        "opening": "me [lembre|lembra|diga|diz|mostre|mostra|conte|conta]",
        "said": (
            "disse[|mos|ste], dito, falei, fal[ou|amos|ámos|ado|ando], contei, mencion[ei|ou], coment[ei|ou|amos], "
            "pergunt[ei|ou], pedi, conversa[|s|mos|ndo], conversou, discutimos, escrevi, recomendou, sugeriu"
        ),
        "personal": (
            "eu, me, mim, te, meu[|s], minha[|s], nós, a gente, noss[o|a|os|as], tenho, temos, fiz, fizemos, falei, "
            "falamos, contei, conversamos, fui, estive, tive, comprei, comi, costumava, falámos, "
            "estivemos, vimos, tratamos, perguntei, pedi, escrevi"
        ),
        "when": "quando",
        "how": "como, o que mudou",
        "last_time": "última vez, vez [passada|anterior]",
        "last_chat": "última conversa, conversa [anterior|passada], último [chat|papo], onde paramos",
        "upcoming": (
            "vem [aí|por aí], pela frente, por vir, em breve, minha agenda, meus planos, planos [|eu] tenho, "
            "tenho [planejado|planeado|marcado|agendado], próxim[os|as] [compromissos|planos|eventos|consultas]"
        ),
        "change": "costumava",
        "over_time": "com o tempo, ao longo [do tempo|dos anos]",
        "change_verb": "mudou, mudaram, mudado, evoluiu",
        "daytime": "manhã, tarde, noite",
        "frame": (
            "aconteceu, rolou, acontece[|r], houve, fazer, feito, plano[|s], planejado, marcado, coisa[|s], "
            "assunto[|s], algo, alguma, tudo"
        ),
        "common": (
            "que, se, lhe, você, vocês, tu, ele, ela, eles, as, às, dos, das, pel[o|a], é, são, era, foi, está, estou, "
            "estava, estarei, ser, será, tem, há, vou, vai, vamos, com, sem, por, não, sim, ou, mais, muito, já, isso, "
            "isto, também, olá, oi, obrigad[o|a], favor, pode, fora, voltarei, volta"
        ),
    },
)
