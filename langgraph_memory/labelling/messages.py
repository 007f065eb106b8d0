"""Labelling the sentences of a user's message, and of a fact that an application or an extractor wrote."""

import re
from collections.abc import Iterator

from langgraph_memory.arrays import Array, np
from langgraph_memory.labelling import context
from langgraph_memory.labelling.model import SUBJECT_HEADS, WHAT_HEADS, Encoder, Model, Scores, load_model
from langgraph_memory.labelling.splitting import split_sentences
from langgraph_memory.labelling.structure import Piece, ends_in_question, find_pieces, has_first_person
from langgraph_memory.labelling.values import Flag, Frame, Labelled, Privacy, Sentence, What, Whose

# The probability from which each flag is set. Setting one of the first three wrongly costs only a few tokens.
_ANSWERS, _CHANGES, _FRAMES, _PRIVATE = 0.25, 0.35, 0.3, 0.7
_SURELY_OWN = 0.88
_LEAST_HEALTH = 0.35
_FOR_SPEAKERS = 1, 1, 0.6, 1  # odds for each `Whose`. A true statement must not be shown as role-play on a guess.
_FOR_DOUBT = 2  # an exponent. A line that is not the user's own does more harm than one that does not last.
_SURE_CLAUSE = _SURE_CHATTER = 0.7
_SURE_REQUEST = 0.9  # A clause that is wrongly cut off may take the point of its sentence with it.
_LONGEST_ANSWER = 120  # characters
_LONGEST_QUESTION = 200
_DOCUMENT = 1_000  # characters; a longer fact is a document, and no statement about the user
_MOST_CUT = 8  # sentences at a message's start and at its end, in which a second clause is looked for
_COLON = re.compile(r"(?<=\D): +(?=\S)|：(?=.)")
_JOINT = re.compile(r"[,;] +| [-–—] +|[，；、]")
_DIGIT = re.compile(r"\d")


def divide_message(text: str, model: Model | None = None) -> list[Piece]:
    """Return a message's sentences. One that does two things, such as telling and then asking, is cut in two."""
    model = model or load_model()
    found = find_pieces(text)
    pieces: list[Piece] = []
    for index, piece in enumerate(found):
        is_near_an_end = index < _MOST_CUT or index >= len(found) - _MOST_CUT
        pieces += _cut_clauses(text, piece, model) if piece.whose is None and is_near_an_end else [piece]
    return pieces


def divide_fact(text: str) -> list[Piece]:
    """A fact that an application or an extractor wrote is one statement, unless it is as long as a document."""
    return find_pieces(text) if len(text) > _DOCUMENT else [Piece(0, len(text))]


def label_message(
    text: str,
    pieces: list[Piece] | None = None,
    *,
    question: str | None = None,
    frame: Frame = Frame.NONE,
    encode: Encoder | None = None,
    model: Model | None = None,
) -> Labelled:
    """Label each sentence of a user's message.

    Args:
        pieces: What `divide_message` returned, if the caller needed that first.
        question: What the assistant asked just before it, from `find_question`.
        frame: What labelling the user's previous message left.
        encode: Vectors of the sentences, which make the labels of English text better.
        model: Other weights than those that ship, for the fitting script.
    """
    model = model or load_model()
    pieces = divide_message(text, model) if pieces is None else pieces
    if not pieces:
        return Labelled([], frame)
    scores, answer = score_message(text, pieces, question, encode, model)
    features = context.add_frame(context.describe_message(text, pieces, scores, answer), frame)
    scores = scores.plus(context.CORRECTED_HEADS, model.context.apply(features))
    whose = context.settle_whose(text, pieces, scores, frame)
    sentences = []
    for index, sentence in enumerate(_to_sentences(pieces, scores, whose)):
        said = text[sentence.start : sentence.stop]
        flags = sentence.flags | (Flag.NUMBER if _DIGIT.search(said) else Flag.NONE)
        if index == answer:
            flags |= Flag.ANSWERS
        elif What.INSTRUCTION < sentence.what < What.REQUEST and not has_first_person(said):
            flags |= Flag.LEANS
        sentences.append(sentence._replace(flags=flags))
    return Labelled(sentences, context.find_next_frame(scores))


def score_message(
    text: str, pieces: list[Piece], question: str | None, encode: Encoder | None, model: Model
) -> tuple[Scores, int | None]:
    """Score each piece by itself, and say which of them answers the question, if any."""
    texts = [text[piece.start : piece.stop] for piece in pieces]
    scores = model.score(texts, encode)
    answer = find_answer(text, pieces, model) if question else None
    if answer is not None:  # "Yes" tells whatever the question was about.
        scores.take_over(answer, model.score([f"{question} {texts[answer]}"], encode), [*WHAT_HEADS, *SUBJECT_HEADS])
    return scores, answer


def label_fact(text: str, pieces: list[Piece], *, inferred: bool, encode: Encoder | None = None) -> list[Sentence]:
    """Label a fact that an application saved or an extractor `inferred`. It is a statement, whatever its form."""
    if len(text) > _DOCUMENT:
        return [Sentence(start, stop, Whose.OWN, What.EVENT, telling=1) for start, stop, _ in pieces]
    scores = load_model().score([text], encode)
    (sentence,) = _to_sentences(pieces, scores, np.eye(len(Whose), dtype=np.float32)[:1])
    shares = scores.shares(WHAT_HEADS)[0]
    # Someone thought it worth keeping, so it is lasting unless it is an extractor's note of something that passes.
    lasting = 1 - float(shares[What.EVENT] + shares[What.STATE]) if inferred else 1
    what = What(shares[: What.REQUEST if lasting < 0.5 else What.EVENT].argmax())
    if what < What.IDENTITY and shares[what] < _ANSWERS:
        what = What.IDENTITY
    # A shared subject lets one fact replace another, so a guess will not do.
    sentence = sentence._replace(subjects=scores.find_subjects(only_sure=True)[0])
    return [sentence._replace(what=what, flags=sentence.flags & Flag.CHANGES, lasting=lasting, telling=1)]


def find_question(reply: str) -> str | None:
    """Return the question with which an assistant's message ends, or nearly ends. None if it asks nothing."""
    ending = reply[-4 * _LONGEST_QUESTION :]
    sentences = [ending[start:stop] for start, stop in split_sentences(ending)]
    asking = [index for index, sentence in enumerate(sentences) if _asks_user(sentence)]
    if not asking or sum(map(len, sentences[asking[-1] + 1 :])) > _LONGEST_QUESTION:
        return None
    first = asking[-1]
    # "Which one?" needs the choices before it, and two questions in a row may both be answered.
    while first and (first - 1 in asking or len(" ".join(sentences[first:])) < _LONGEST_QUESTION // 10):
        if len(" ".join(sentences[first - 1 :])) > _LONGEST_QUESTION:
            break
        first -= 1
    return " ".join(sentences[first:])[-2 * _LONGEST_QUESTION :]


def find_answer(text: str, pieces: list[Piece], model: Model | None = None) -> int | None:
    """Return which of a message's first two sentences cannot be understood without a question before it, if any."""
    short = [index for index, piece in enumerate(pieces[:2]) if piece.stop - piece.start <= _LONGEST_ANSWER]
    texts = [text[pieces[index].start : pieces[index].stop] for index in short]
    likely = (model or load_model()).score(texts).probability("answers")
    return short[likely.argmax()] if likely.max(initial=0) > _ANSWERS else None


def find_next_frame(text: str, frame: Frame) -> Frame:
    """Return the frame that a message leaves for the next one, given the frame in which it was said."""
    return label_message(text, find_pieces(text), frame=frame).frame


def is_chatter(text: str) -> bool:
    """Say whether a text surely does no more than greet, thank or react."""
    if len(text) > _LONGEST_ANSWER or ends_in_question(text):
        return False
    scores = load_model().score([text[start:stop] for start, stop in split_sentences(text)])
    return bool(scores.shares(WHAT_HEADS)[:, What.CHATTER].min(initial=1) > _SURE_CHATTER)


def privacy(text: str) -> Privacy:
    """Say whether a message asks to be kept off the record. If it tells nothing itself, it means the one before."""
    own = [sentence for sentence in label_message(text).sentences if sentence.whose == Whose.OWN]
    if not any(Flag.PRIVATE in sentence.flags for sentence in own):
        return Privacy.NONE
    tells = any(sentence.what < What.REQUEST and sentence.what != What.INSTRUCTION for sentence in own)
    return Privacy.THIS if tells else Privacy.PREVIOUS_TOO


def _asks_user(sentence: str) -> bool:
    """A question in quotation marks is part of a draft."""
    return ends_in_question(sentence) and sentence[-1] not in '"”»」'


def _cut_clauses(text: str, piece: Piece, model: Model) -> list[Piece]:
    """Part a frame from its material ("Translate this: I am a vet"), or a statement from a request beside it."""
    if colon := _COLON.search(text, piece.start, piece.stop):
        head = Piece(piece.start, colon.start() + 1)
        scores = model.score([text[head.start : head.stop]])
        if scores.probabilities(["material", "invention", "unframe"]).max() > _FRAMES / 2:
            return [head, Piece(colon.end(), piece.stop)]
    for first, second in _find_joints(text, piece):
        shares = model.score([text[first.start : first.stop], text[second.start : second.stop]]).shares(WHAT_HEADS)
        lasting = shares[:, : What.EVENT].sum(axis=1)
        asks = shares[:, What.REQUEST]
        # An instruction's second clause reads like a request, and is still part of it.
        is_new_request = shares[0, What.HEALTH : What.EVENT].sum() > _SURE_CLAUSE and asks[1] > _SURE_REQUEST
        ends_asking = is_new_request or ends_in_question(text[second.start : second.stop])
        tells_then_asks = lasting[0] > _SURE_CLAUSE > lasting[1] and ends_asking
        asks_then_tells = min(asks[0], shares[1, What.HEALTH]) > _SURE_CLAUSE
        asks_then_tells &= has_first_person(text[second.start : second.stop])
        if tells_then_asks or asks_then_tells:
            return [first, second]
    return [piece]


def _find_joints(text: str, piece: Piece) -> Iterator[tuple[Piece, Piece]]:
    joints = [joint for joint in _JOINT.finditer(text, piece.start + 1, piece.stop) if joint.end() < piece.stop]
    for joint in joints[:-3:-1]:
        yield Piece(piece.start, joint.start()), Piece(joint.end(), piece.stop)


def _to_sentences(pieces: list[Piece], scores: Scores, whose: Array) -> list[Sentence]:
    shares = scores.shares(WHAT_HEADS)
    subjects = scores.find_subjects()
    about = scores.probabilities(SUBJECT_HEADS).tolist()
    lasting = shares[:, : What.EVENT].sum(axis=1)
    telling = shares[:, : What.REQUEST].sum(axis=1)
    changes = scores.probability("changes")
    keeping = scores.probability("keep")
    # The profile takes in health on less evidence than other kinds, so that kind must be more than the best guess.
    kinds = shares.copy()
    kinds[:, What.HEALTH] *= shares[:, What.HEALTH] >= _LEAST_HEALTH
    speakers = (whose * _FOR_SPEAKERS).argmax(axis=1)
    flags = (
        Flag.CHANGES.value * (changes > _CHANGES)
        + Flag.FRAME.value * (scores.probabilities(["material", "invention", "above"]).max(axis=1) > _FRAMES)
        + Flag.DOUBTED.value * ((speakers == Whose.OWN) & (whose[:, Whose.OWN] < _SURELY_OWN))
        + Flag.PRIVATE.value * (scores.probability("private") > _PRIVATE)
    )
    sentences = []
    for row, piece in enumerate(pieces):
        # Doubt among the lasting kinds must not make a sentence passing.
        what = What(int(kinds[row, : What.EVENT if lasting[row] > 0.5 else None].argmax()))
        labels = Whose(int(speakers[row])), what, Flag(int(flags[row])), subjects[row]
        own_lasting = float(lasting[row] * whose[row, Whose.OWN] ** _FOR_DOUBT)
        chances = own_lasting, float(telling[row]), float(changes[row]), float(keeping[row])
        sentence = Sentence(piece.start, piece.stop, *labels, *chances)
        sentences.append(sentence._replace(subject_chances=tuple(about[row])))
    return sentences
