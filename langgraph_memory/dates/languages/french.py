"""The words of time in French."""

from langgraph_memory.dates.languages.table import Language

FRENCH = Language(
    is_day_first=True,
    past_form=r".{2,}(é|ée|és|ées|(?<!r)ai[st]|(?<!r)aient)",
    future_form=r".+(er|ir|dr|vr|rr|aur|ttr)(ai|as|a|ons|ez|ont)|aur(ai|as|a|ons|ez|ont)|ir(ai|as|a|ons|ez|ont)",
    rows={
        "number": (
            "un, une; deux; trois; quatre; cinq; six; sept; huit; neuf; dix; onze; douze; treize; quatorze; quinze; "
            "seize; dix sept; dix huit; dix neuf; vingt; vingt et un; vingt deux; vingt trois; vingt quatre; "
            "vingt cinq; vingt six; vingt sept; vingt huit; vingt neuf; trente; trente et un"
        ),
        "ordinal": "premi[er|ère|ers|ères]; deuxième, second; troisième; quatrième",
        "month": "janvier; février; mars; avril; mai; juin; juillet; août; septembre; octobre; novembre; décembre",
        "short_month": "jan, janv; fév, févr; ; avr; ; ; juil; ; sep, sept; oct; nov; déc",
        "weekday": "lundi; mardi; mercredi; jeudi; vendredi; samedi; dimanche",
    },
    meanings={
        "named": {
            (-2, "day"): "avant hier",
            (-1, "day"): "hier, la nuit dernière",
            (0, "day"): "aujourd'hui, ce [matin|soir|midi], cet après midi",
            (1, "day"): "demain",
            (2, "day"): "après demain",
        },
        "unit": {
            "day": "jour[|s]",
            "week": "semaine[|s]",
            "weekend": "week end[|s], weekend[|s]",
            "month": "mois",
            "quarter": "trimestre[|s]",
            "half": "semestre[|s]",
            "year": "an[|s], année[|s]",
        },
        "season": {3: "printemps", 6: "été", 9: "automne", 12: "hiver"},
        "holiday": {(12, 25): "noël", (12, 31): "saint sylvestre", (1, 1): "jour de l'an, nouvel an"},
        "shift": {-2: "avant derni[er|ère]", 0: "ce, cet, cette", 1: "prochain[|e|s|es]"},
        "shift_after": {-1: "derni[er|ère], passé[|e]", 0: "en cours", 1: "prochain[|e], qui vient, à venir"},
        "plural_shift": {-1: "derni[ers|ères]", 1: "prochain[s|es]"},
        "final": {-1: "derni[er|ère|ers|ères]"},
        "offset": {1: "après", -1: "avant"},
        "part": {"early": "début", "middle": "mi, milieu", "late": "fin", "rest": "reste"},
        "vague": {
            (0, 0): "tout à l'heure, il y a quelques heures",
            (-14, 0): "récemment, dernièrement, ces derniers [jours|temps]",
            (-7, -1): "l'autre jour, il y a quelques jours",
            (-42, -10): "il y a quelques semaines",
            (-35, 0): "ces dernières semaines",
            (-180, -40): "il y a quelques mois",
            (-120, 0): "ces derniers mois",
            (0, 7): "[les|ces] prochains jours",
            (0, 35): "[les|ces] prochaines semaines",
        },
        "easter": {0: "pâques", 1: "lundi de pâques"},
    },
    words={
        "ordinal_mark": "er, re, ère, e, ème",
        "year_word": "année, an",
        "quarter_letter": "t",
        "plural": "semaines, ans, années",
        "nights": "nuits",
        "hours": "heure[|s]",
        "or": "ou",
        "ongoing": "je [suis|prends], nous sommes",
        "further": "encore",
        "lasting": "pour, pendant",
        "story": "même",
        "story_after": "suivant[|e], précédent[|e], là, -là, d'après, d'avant",
        "indefinite": "un, chaque",
        "now": "maintenant",
        "inexact": "[plus|moins] de",
        "large_number": "mille, cent, quarante, cinquante, soixante",
        "ago_before": "il y a, il ya",
        "hence_before": "dans, d'ici",
        "about": "environ, à peu près, presque, près de",
        "on": "le",
        "in": "en, au, pendant, durant, courant, au mois [de|d']",
        "aim": "pour, à",
        "of": "de, du, d'",
        "partitive": "de, du, d', des",
        "the": "le, la, l', les, ces",
        "from": "de, du, d'",
        "to": "à, au, jusqu'[à|au|en]",
        "between": "entre",
        "and": "et",
        "since": "depuis, dès, à partir [de|du|d'], à compter [de|du]",
        "since_past": "depuis",
        "until": "jusqu'[à|au|en], d'ici [|à], au plus tard",
        "before": "avant",
        "after": "après",
        "idiom": (
            "le [lundi|mardi|mercredi|jeudi|vendredi|samedi|dimanche], monde [de demain|d'aujourd'hui], "
            "vendredi saint, pour la dernière fois, 24/7"
        ),
        "measure": (
            "mots, caractères, lignes, pages, personnes, fois, points, pour cent, euros, dollars, km, mètres, kg, "
            "calories, minutes"
        ),
        "hour_mark": "h, heure[|s]",
        "other_calendar": "fiscal[|e], scolaire",
        "and_a_half": "et demi[|e]",
        "possessive": "mon, ma, mes, ton, ta, tes, son, sa, ses, notre, nos, votre, vos, leur[|s]",
        "duration": "combien",
        "past": (
            "étai[s|t|ent], étions, avai[s|t|ent], avions, [ai|as|a|avons|avez|ont] [été|fait|dit], "
            "[je|tu|on|nous] dit, eu, vu, pris, mis, reçu, perdu, vendu, lu, bu, couru, écrit, fini, appris, "
            "parti[|s], sorti[|s], venu[|e|s], revenu[|e|s], [s'est|ai|a|avons] passé, ai je fait"
        ),
        "future": (
            "vais, vas, va, allons, allez, vont, dois, doit, devons, veux, voudrais, compte, prévois, prévu[|e], "
            "il faut, peux, peut"
        ),
        "present": (
            "est, suis, sont, sommes, ai, avons, pars, part, partons, arrive, commence, viens, vient, reviens, rentre, "
            "déménage, vois, voit, termine, finit, a lieu, rendez vous"
        ),
        "habit": "chaque, toujours, souvent, d'habitude, tous les, anniversaire, né[|e]",
        "tenseless": (
            "café, thé, santé, société, université, marché, musée, lycée, idée, journée, soirée, matinée, congé[|s], "
            "bébé, côté, fermé[|e], occupé[|e], fatigué[|e], désolé[|e], vrai, jamais, mais, français, anglais, frais, "
            "mauvais, fais, fait, sais, sait, lait, plait, connais, connait, caméra, opéra"
        ),
        "article": "le, la, un, une, mon, ma, du, au, de",
        "clause": "mais, et, parce, car, donc, puis",
        "arranged": (
            "réservé[|e], prévu[|e], programmé[|e], planifié[|e], fixé[|e], reporté[|e], décalé[|e], déplacé[|e], "
            "repoussé[|e], billets, rendez vous, inscrit[|e], accepté"
        ),
        "relative": "qui",
        "moved": "reporté[|e], décalé[|e], déplacé[|e], repoussé[|e]",
        "asking": (
            "qu'est ce, qu'ai, qu'a, qu'avons, quoi, quel[|s|le|les], quand, où, comment, te souviens, te rappelles, "
            "résume, reprenons"
        ),
        "opening": "[rappelle|dis|montre|donne] moi",
        "said": (
            "dit, disais, parlé, parlions, raconté, mentionné, demandé, discuté, évoqué, abordé, écrit, "
            "conversation[|s], discussion[|s], échange[|s], conseillé, recommandé"
        ),
        "personal": "je, j', me, m', moi, mon, ma, mes, nous, on, notre, nos",
        "when": "quand",
        "how": "comment, en quoi, qui a changé",
        "last_time": "dernière fois, fois précédente",
        "last_chat": (
            "dernière [conversation|discussion], [conversation|discussion] précédente, dernier échange, en étions"
        ),
        "upcoming": (
            "à venir, m'attend, prochainement, mon [agenda|programme|planning], mes projets, [j'ai|ai je] de prévu, "
            "prochain[s|es] [rendez vous|échéances|événements], arrive bientôt"
        ),
        "change": "autrefois",
        "over_time": "au fil [du temps|des ans|des mois], avec le temps",
        "change_verb": "changé, évolué",
        "daytime": "matin, midi, après midi, soir, nuit",
        "frame": "passé, passe, arrivé, fait, faire, fais, prévu, chose[|s], sujet[|s], quelque, tout, bientôt",
        "common": (
            "que, qu', qui, tu, te, t, t', toi, il, elle, ils, vous, se, s', c', n', ne, pas, y, est, suis, sont, "
            "sommes, était, étais, ai, as, a, avons, avez, ont, avais, sera, serai, vais, des, aux, dans, sur, avec, "
            "sans, par, ou, si, oui, non, ça, cela, très, plus, aussi, déjà, bonjour, merci, peux"
        ),
    },
)
