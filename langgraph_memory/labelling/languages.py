"""Guessing a text's language from its script and its most common words."""

import re

ENGLISH = "english"
UNKNOWN = ""
"""The language of a text in a script that has no stemmer here, such as Chinese."""

# The keys are the names of Snowball's stemmers. The words have no accents, as keyword search sees them.
_COMMON_WORDS = {
    ENGLISH: """a about after all also am an and any are as at be been before being both but by can could d did do does
        doing for from had has have having he her here hers him his how i if in into is it its just ll m me my no nor
        not of on or our out re s she should so some such t than that the their them then there these they this those
        to too up us ve very was we were what when where which while who whom whose why will with would you your""",
    "spanish": """a al algo como con cual cuando de del donde el ella en era es esa ese eso esta este esto estoy fue ha
        hay he la las le lo los mas me mi mis muy no nos para pero por puedes que quien se si sin son soy su sus
        tambien te tengo tiene tu un una uno y ya yo""",
    "german": """aber als am an auch auf aus bei bin bitte das dass dem den der des die du ein eine einem einen einer er
        es fur hab habe haben hat ich im in ist kann kannst mal mein meine meinem meinen meiner mich mir mit nach nicht
        noch oder sich sie sind um und uns von wann war was welche wer wie wir wo zu zum zur""",
    "french": """a ai au aux avec c ce cette comment d dans de des du elle en est et il j je l la le les m ma mais me
        mes moi mon n ne nous on ou par pas peux pour qu quand que quel quelle qui quoi s sa se ses son sont suis sur t
        te tu un une vous y""",
    "portuguese": """a ao as com como da das de do dos e ela ele em essa esse esta estou eu foi isso ja mais mas me meu
        meus minha minhas muito na nao nas no nos o onde os ou para pode por pra qual quando que quem se sem seu sou sua
        tem tenho to um uma voce""",
    "italian": """a al alla che chi ci come con cosa da dei del della di dove e gli ha ho i il in io la le lo ma mi mia
        miei mio nel non per piu quale quando se si sono su ti tu un una uno""",
    "dutch": """aan als ben dat de die dit een en er heb heeft het hij hoe ik in is je maar me met mij mijn naar niet of
        ook op te van voor waar wanneer wat we welke zijn""",
    "swedish": """ar att av de den det du en ett for har hur i inte jag kan med men mig min mitt nar och om pa som till
        vad""",
    "russian": """а в во вы где да для его же за и из к как когда ли меня мне мои моя мы на не но о он она по с у что
        это я""",
}
STOP_WORDS = {language: frozenset(words.split()) for language, words in _COMMON_WORDS.items()}
_READ_CHARS = 1_000
_WORD = re.compile(r"[^\W\d_]+")
_ACCENTED, _PLAIN = "àáâãäåçèéêëìíîïñòóôõöùúûüй", "aaaaaaceeeeiiiinooooouuuuи"
_WITHOUT_ACCENTS = str.maketrans(_ACCENTED, _PLAIN)
_CYRILLIC = re.compile("[\u0400-\u04ff]")
_OTHER_SCRIPT = re.compile("[\u0370-\u03ff\u0530-\u1dff\u3040-\ud7af]")
_HAN_OR_KANA = re.compile("[\u3040-\u30ff\u3400-\u9fff]")
_FITTED = (ENGLISH, "spanish", "german", "french", "portuguese")
_LETTERS_IN_A_WORD = 4  # One Chinese character says about as much as this many Latin letters.


def is_readable(text: str) -> bool:
    """Say whether a text seems to be in a language that the labeller was fitted on."""
    language = guess_language(text)
    return language in _FITTED or (language == UNKNOWN and _HAN_OR_KANA.search(text) is not None)


def guess_language(text: str) -> str:
    """Return the name of a stemmer, or `UNKNOWN`. A text in Latin letters that gives no sign is taken for English."""
    sample = text[:_READ_CHARS].casefold()
    if not sample.isascii():
        if len(_OTHER_SCRIPT.findall(sample)) * _LETTERS_IN_A_WORD > len(sample):
            return UNKNOWN
        if len(_CYRILLIC.findall(sample)) * 2 > len(sample):
            return "russian"
        sample = sample.translate(_WITHOUT_ACCENTS)
    words = set(_WORD.findall(sample))
    # English is first, so it wins a tie.
    return max(STOP_WORDS, key=lambda language: len(words & STOP_WORDS[language]))
