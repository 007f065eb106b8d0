"""The words and forms that tell what a sentence does. They are matched against its words, lower-cased and unaccented.

Most are grammar: person, tense, habit and mood. English is covered best. Other languages have their greetings, their
first person, and their words for "always", for a change and for health.
"""

import re

from langgraph_memory.search.keywords import words

# Contractions typed without their apostrophe. "im" is also German, so it counts only before a likely English word.
_RUN_TOGETHER = re.compile(
    r"\b(?:(i)(?=ve\b|m (?:an?|not|so|very|from|on|in|hard|veg\w+|\w+(?:ic|ing|ed|ant))\b)|(don|can|won)(?=t\b))", re.I
)


def plain(text: str) -> str:
    """Give the form that cues are matched against. "I'm Zoë" becomes "i m zoe"."""
    return " ".join(words(_RUN_TOGETHER.sub(lambda match: f"{match[1] or match[2]}'", text)))


def _any(phrases: str, before: str = r"\b", after: str = r"\b") -> re.Pattern[str]:
    """Match any of these patterns. Whitespace separates them, and an underscore stands for a space within one."""
    return re.compile(f"{before}(?:{'|'.join(phrases.split()).replace('_', ' ')}){after}")


PLEASANTRIES = frozenset(
    words(
        """hi hello hey hiya howdy yo greetings good morning afternoon evening night bye goodbye cya see later soon
        take care thanks thank thx ty cheers appreciate appreciated much many lot ok okay k kk alright right sure yes
        yeah yep yup no nope nah lol haha hahaha hehe hmm hm oh ah aha wow oops great cool nice awesome perfect fine
        excellent amazing wonderful lovely brilliant fantastic interesting helpful help useful sounds looks makes sense
        got get understood understand noted done again please sorry welcome well really anyway never mind worries
        problem now today day go going ahead continue try works worked idea ideas point tips advice suggestions info
        exactly indeed absolutely definitely else nothing everything anyone one everyone friend mate know think guess
        hola buenas buenos dias tardes noches gracias muchas vale adios hasta luego si claro perfecto genial bien muy
        bonjour salut bonsoir merci beaucoup oui non accord au revoir parfait super ca va tres
        hallo guten tag morgen abend danke vielen dank schon ja nein tschuss alles klar gut prima bitte
        ciao buongiorno buonasera grazie mille bene perfetto ola oi bom boa dia tarde noite obrigado obrigada muito sim
        tchau tudo bem hoi bedankt dankjewel doei hej tack takk czesc dziekuje dzieki merhaba tesekkurler tamam
        привет здравствуйте спасибо большое да нет хорошо ладно пока ок مرحبا شكرا نعم नमस्ते धन्यवाद
        你好 您好 谢谢你 谢谢 好的 再见 是的 嗯 哈哈 こんにちは おはようございます ありがとうございます はい
        いいえ さようなら 안녕하세요 감사합니다 고마워요 네 สวัสดี ขอบคุณ"""
    )
)
OF_THE_CHAT = PLEASANTRIES | frozenset(
    words(
        """don didn doesn isn ll let mean means meant agree disagree confused follow wrong correct true clear
        question another other last first second third option same thing things something still already yet tried trying
        ran getting error errors fails failed failing issue pasted sent typo sec moment minute wait hold test testing
        like love liked loved want maybe probably quite bit here answer suggestion approach plan worry pick choose
        entiendo funciona por todo necesito ayuda c est je ne pas comprends marche fonctionne
        ich das hat es nicht verstehe funktioniert geht non capisco funziona entendi не понимаю работает"""
    )
)
"""A sentence made of these alone is about the conversation, and says nothing outside it."""
BRIEF_RULE = re.compile(r"never (?!mind)|(?:don t|do not) guess")  # rules that have only such words
SUPPOSES = re.compile(
    r"^(?:imagine(?! my)|suppose|supposing|pretend|hypothetically|let s (?:say|pretend|imagine)|what if)\b"
    r"|^if (?:i|we) (?:had(?! to)|were)\b"
    r"|^(?:write|tell|make) .{0,40}\b(?:story|poem|song|scene|joke|tale) (?:where|in which)\b"
)
THANKS = _any("thanks thank_you i_(really_)?appreciate i_hope good_(point|idea) great_(point|idea)", "^")
HEADING = _any(
    r"""dear rules? notes? ps nb fyi btw correction context background question q issue problem task goal todo
    example important reminder remember also again actually subject re title summary text prompt input output result
    step e_?mail phone address name size \w*error \w*exception \w*warning nota frage achtung hinweis""",
    "^",
)
GREETS_BY_NAME = re.compile(  # matched against the text as it was written, since only its capital shows a name
    r"^\s*(?i:hi|hello|hey|thanks|thank you|cheers|wow|bye|good (?:morning|evening|night)|hola|gracias|bonjour|salut|"
    r"merci|hallo|danke|ciao|grazie),? [A-Z][a-z]+(?:[.!\s]*$|, )"
)
OPENER = re.compile(
    r"^(?:(?:hi|hello|hey|ok|okay|yes|yeah|no(?= i\b)|oh|well|so|and|but|also|then|now|just|please|pls|kindly|great|"
    r"bitte|por favor|bonjour|hola|hallo|"
    r"thanks|actually|anyway|btw|by the way|fyi|(?:remember|note|keep in mind|bear in mind|don t forget)(?: that)?) )+"
)
ENGLISH = _any("the i my you is are to of and for this that it with what please on in your about")

_AUXILIARY = "am|is|are|was|were|do|does|did|can|could|will|would|should|shall|may|might|have|has"
_SUBJECT = "i|you|we|they|he|she|it|there|this|that|these|those|the|my|your|a|an|any"
QUESTION = re.compile(
    rf"^(?:(?:{_AUXILIARY}) (?:{_SUBJECT})\b|(?:what|how|why|which|who)\b(?! (?:i|we) )|"
    rf"(?:where|when) (?:{_AUXILIARY}|s)\b|any (?:ideas|tips|advice|suggestions)\b)"
)
QUESTION_MARK = re.compile(r"[?？؟][\W_]*$|^\W*¿|(?:[吗呢]|ですか|ますか)[\W_]*$")
TRAILING_QUESTION = re.compile(
    rf"(?:[,;:]| [-–—])\s+(?=(?:(?:so|but|and) )?(?:(?:where |when |why )?(?:{_AUXILIARY}) (?:{_SUBJECT})|what|how|any)"
    r"\b|¿)",
    re.IGNORECASE,
)
COMMAND = _any(
    """add analy[sz]e answer ask assume avoid book build calculate call cancel change check compare continue convert
    create debug define delete describe design do don_t draft draw edit elaborate ensure expand explain find fix
    forget format generate give go help ignore implement improve include keep let list look make open pay plan
    prepare pretend proofread provide put read recommend refactor remind remove rename rephrase reply respond review
    rewrite run search send set shorten show skip solve speak start stick stop suggest summari[sz]e take talk teach
    tell translate treat try update use write always never prefer follow cite dime dame reserva cancela escribe
    envia busca explica traduce ayudame muestra(me)? recomienda(me)? haz(me)? donne dis_moi ecris envoie annule
    explique traduis schicke? schreibe? sag_mir gib_mir zeige? erklare? storniere ubersetze scrivi dimmi escreva
    act_as напиши расскажи покажи 帮 请""",
    "^",
)
SETS_A_RULE = re.compile(
    r"^(?:(?:use|prefer|format|avoid|include|assume|follow|cite|stick to|keep|rule) (?!the |an? |my |\w+ing$)"
    r"|\w+ me (?:rather than|instead of))"
)
_POLITELY = "^((can|could|would|will) you (please )?)?"
WORKS_ON_TEXT = _any(
    r"""translate summari[sz]e sum_up tl_dr proofread rewrite rephrase paraphrase shorten (reply|respond)_to_this
    (edit|check|review|fix|improve|read|analy[sz]e|explain)_(this|these|the_(following|above|text|email|article))
    tradu\w+ resum\w+ ubersetze fasse переведи""",
    _POLITELY,
)
ASKS_FOR_CHANGE = _any("change update switch go_back set correct call_me", _POLITELY)
FILLER = _any(r"still again in on at for option number step next more same \d")
DECIDES = _any(
    r"let_s_(use|go_with|stick_(to|with)|switch_to|keep|call_it|say(?=(_\w+){1,4}$)(?!_(i|we|you|it|that)_))", "^"
)
TRAILING_REASON = re.compile(r"(?:,|\s(?:because|since|as))\s+(?=(?:I['’]?m|I am|I have|I (?:can|don)['’]?t)\b)", re.I)
VERB_AND_OBJECT = re.compile(r"^(?!\w+(?:ing|ed|s|ly|day)\b)\w{3,} (?:me|us|the|this|these|it|an?) ")
WISH = _any(
    r"""looking_(for|to) wondering curious (need|want|like|love)_(some_|a_little_|your_)?(help|advice|ideas|tips)
    (d|would)_(like|love) i_(want|need)_(to|you|a|an|some) (can|could)_you
    je_voudrais quisiera me_gustaria ich_(mochte|hatte_gern) vorrei gostaria""",
)
POINTS_BACK = _any("that this these those it they here both", "^(no )?")
POINTS = _any("this these those following above below it that_one the_(answer|reply|response)_\\w+er")
ONE_OFF = _any("an? (reply|respond)_to soon")
YOU = _any("you your")
ADDRESSES = _any(r"ask\w* you please")

SELF = _any(
    """i my me mine myself we our us ich mein\\w* mir mich wir je j mon mes moi nous yo mi mis soy tengo estoy vivo
    sono ho mio mia eu meu minha sou tenho ik mijn jag jestem mam я меня мне мо[ияюе] 我 私 僕 저 제 나 انا أنا मैं मुझे"""
)
DISCLOSES = re.compile(
    rf"(?<!\bdo )(?<!\bcan )(?<!\bshould )(?<!\bcould )(?<!\bdid )(?<!\bwould )(?<!\bwill )(?<!\bam )(?<!\bhave )"
    rf"\b(?:i|we) (?!can\b|could|should|might|need|want)\w|\bmy (?:\w+ ){{1,3}}(?:{_AUXILIARY})\b|\bas an? \w+"
)
STANDING = _any(
    """always never whenever from_now_on from_here_on going_forward in_(the_)?future every_time each_time by_default
    any_time at_all_times when_(i|you|we) if_i_ask (all|every|any)_(of_)?(your_|my_)?(answer|repl|respons|code)\\w*
    (every|any)thing_you
    siempre nunca a_partir_de toujours jamais desormais dorenavant immer nie niemals ab_jetzt ab_sofort sempre altijd
    nooit alltid zawsze nigdy всегда никогда 总是 以后 永远 始终 一直 常に 今後 いつ 항상 앞으"""
)
MANNER = _any(
    """answers? repl(y|ies) respon(d|ses?) call_me address_me speak talk_to_me tone concise brief terse verbose short
    bullets? emojis? jargon markdown metric units celsius spelling language formal informal explanations apologi\\w+
    文回 语回"""
)
ALL_ANSWERS = _any("(keep|keeping|make|making|limit)_(your_|the_|all_)?(answer|replie|response|explanation)s")
BANS = _any(r"(don_t|do_not|stop)_(use|using|suggest\w*|recommend\w*|include|mention\w*)_\w+", "^")
FORBIDS_ONE = re.compile(r"^(?:don t|do not) \w+ (?:the|my|that) ")
FORBIDS = _any("don_t do_not stop avoid no", "^")
SAFETY = _any(
    r"""\w*allerg\w* \w*alerg\w* \w*intoleran\w* anaphyla\w* epipen co?eliac \w*diabet\w* asthma\w* epilep\w* pregnan\w*
    medications? diagnos(ed|is)_with disorder disability disabled wheelchair chronic surgery injur\w+ blood_pressure
    hard_of_hearing
    arthritis migraines? deaf blind dyslexi\w+ adhd autis\w+ sober \w*phobi\w+ vegan\w* veg[ae]tari\w+ halal kosher
    gluten\w* la[ck]tos\w* schwanger enceinte embarazada gravida аллерг\w* диабет\w*
    过敏 過敏 糖尿 素食 アレ 알레 حساسية"""
)
IDENTITY = _any(
    r"""my_name i_m_called i_(live|work|study|teach|speak|own|grew_up|was_born) i_(m|am)_(an?|from|based|married|\d+)
    (i|we)_(ve_|have_|just_|recently_)*(moved|relocated) years_old my_(home_)?(address|birthday|job|pronouns|timezone)
    my_(wife|husband|partner|son|daughter|kids?|children|dog|cat)_(is|are|has|have|s) we_live me_llamo vivo_en trabajo
    je_m_appelle j_habite je_travaille ich_(heisse|wohne|arbeite|lebe) mi_chiamo abito moro
    meu_nome зовут живу 我叫 我住"""
)
ATTITUDE = _any(
    r"""prefer\w* favou?rite (dis)?likes? loves? hates? enjoys? detest loathe despise adore avoid refuse
    aversion averse fan_of rather steer_clear
    (can_t|cannot|can_not|don_t|do_not|won_t|will_not|never|only)_\w+ not_(interested|into|comfortable|keen) afraid
    prefiero gusta\w* odio aime deteste mag hasse bevorzuge lieber gosto люблю 喜欢 讨厌 好き 嫌い 좋아"""
)
HABIT = _any(
    r"""always never usually normally typically generally often rarely seldom tend_to daily weekly strict\w*
    every_\w+ (mon|tues|wednes|thurs|fri|satur|sun|week)days weekends for_\w+_years since_(\d{4}|birth|childhood)"""
)
STATE = re.compile(
    r"\b(?:i|we) (?:(?:\w+ly|also|still) )?(?!ll\b|d\b|will|would|was|were|had|just|think|guess|hope|ve been|\w+ed\b)"
    r"(?:(?:m|am|re|are) (?!(?:\w+ )?\w+ing\b)|(?!m\b|am\b|re\b|are\b))\w"
    r"|^(?:my|our) (?:\w+ ){1,3}(?:is|are|has|have)\b"
)
PASSING = _any(
    r"""today tonight yesterday tomorrow right_now at_the_moment this_(morning|afternoon|evening|week|weekend|time)
    (last|next)_\w+ ago recently just i_ll going_to (thinking|planning|considering|trying|hoping|getting|wondering)
    lately ve_been_\w+ing maybe not_sure excited error
    hoy ayer manana heute gestern aujourd hier demain oggi hoje сегодня 今天 昨天 今日"""
)
CHANGE = _any(
    r"""actually make_that my_mistake now no_longer any_?more instead moved relocated switch(ed|ing)
    changed? updated? correction i_meant
    turns_out used_to these_days new quit stopped gave_up left scratch_that ahora ya_no mude\w* maintenant demenage
    desormais jetzt nicht_mehr umgezogen inzwischen adesso agora теперь переехал\w* 现在 搬到 搬家 不再 引っ 이제"""
)
DENIES = _any(
    r"no not never nor \w+n_t cannot without nunca sin ne pas jamais sans nicht kein\w* nie non nao не нет 不 没"
)
AGREES = _any("yes yeah yep yup sure correct right exactly ok okay si oui ja sim да 是 对 はい 네", "^")
KEEPS = _any(
    r"remember note_that in_mind recuerda\w* retiens souviens merk\w* ricorda\w* lembr\w* запомни\w* 记住 覚え"
)
FORGETS = _any(
    r"""forget delete remove erase wipe clear drop remember\w* memor\w* wrong no_longer any_?more not_true
    olvid\w* borr\w* elimin\w* oubli\w* supprim\w* effac\w* vergiss vergessen losch\w* dimentic\w* cancell\w*
    esquec\w* apag\w* забу\w* удал\w* 忘 删 消 削除 잊\w* 삭제\w*"""
)
RETRACTS = _any("i_meant correction scratch_that my_mistake make_that sorry wait oops (no_)?actually", "^(\\w+ )?")
_WHO = r"(^|i_|we_|user_)(\w+_){0,2}"
SUBJECTS = [
    _any(
        rf"""{_WHO}(lives?_(in|at|on)|living_(in|at)|moved|relocated|based_in) (my|our|new|home|delivery)_address
        vivo_en me_mude me_he_mudado wohne umgezogen j_habite demenage abito moro живу переехал\w* 我住 搬到 搬家"""
    ),
    _any(
        rf"""{_WHO}(work(s|ing)?_(at|for|as)|(started|quit|left)_(at|my_job|working)) (my|new)_(job|employer)
        trabajo_(en|como) arbeite_(bei|als) travaille_(chez|comme)"""
    ),
    _any("my_name call_me i_m_called i_go_by me_llamo heisse m_appelle"),
    _any(rf"{_WHO}(vegan|vegetarian|pescatarian|eat\w*_(meat|fish))"),
    _any(r"(answer|reply|respond|speak|write|back|switch)\w*_(\w+_){0,3}(in|to)_\w+(ish|ench|utch|man|ian|ese)"),
]
"""Things of which a person has one at a time, and whose change is often told in quite other words."""

LOOKS_BACK = _any(
    r"""(did|have|had|was|were)_(i|we|you)
    (i|we|you)_(\w+_)?(asked|said|told|mentioned|discussed|talked|spoke|gave|wrote)
    (i|we|you)_(\w+_)?(recommended|suggested|provided|made|created|shared|listed) remind_me remember recall earlier
    previous\w* last_(time|week|month) the_other_day our_(\w+_)?(chat|conversation|discussion)s? so_far
    dijiste pregunte recuerdas gesagt gefragt erinner\w+ rappelle\w* 上次 之前 前回"""
)
ASKS_ASSISTANT = _any(
    r"""(did|have|had|were)_(you|we) you_(\w+_)?(\w+ed|said|told|gave|wrote|made) we_(\w+_)?(\w+ed|spoke) remind_me
    your_(\w+_)?(advice|suggestion|recommendation|answer|list|plan|solution)s?
    our_(\w+_)?(chat|conversation|discussion)s?
    last_time dijiste recomendaste hast_du tu_m_as vous_m_avez 你说 上次 前回"""
)
ASKS_OF_SELF = re.compile(r"\b(?:what|which|when|where|who|how (?:many|much|long|often|old))\b.{0,80}?\b(?:i|my)\b")
ASKS_OF_THE_WORLD = _any(
    """explain define how_do(es)? calculate solve convert translate
    (what|who|why|when|where)_(s|is|are|was|were|does|do|did)""",
    "^",
)
LEANS_BACK = _any("he she him her his they them their it that those this these one ones there same else too instead")
CONTINUES = _any("and but or also why what_about how_about y et und e а", "^")
