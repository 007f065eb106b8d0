"""Deciding whose words each sentence is, from its own n-grams and from what stands around it.

"I live in Leeds" reads the same whoever says it. So a second regression weighs the n-gram heads against the frames
that were announced, the layout, and whose words the sentence before was.
"""

from collections.abc import Sequence
from itertools import pairwise

from langgraph_memory.arrays import Array, np
from langgraph_memory.labelling.model import WHAT_HEADS, WHOSE_HEADS, Scores
from langgraph_memory.labelling.structure import Piece, quotes_a_speaker
from langgraph_memory.labelling.values import Frame, What, Whose

TRANSITIONS = 2 * len(Whose)
"""The last features say whose the sentence before was: first within a paragraph, and then across the end of one."""
_QUOTE_PAIRS = (("“", "”"), ("«", "»"), ("「", "」"))
_SUSPECTED = 0.1
_ASSUMED = 0.4  # the probability from which a frame is taken to open or to end


def describe_context(text: str, pieces: Sequence[Piece], scores: Scores, frame: Frame) -> Array:
    """Return a row of features for each piece, without those of the transition."""
    count = len(pieces)
    gaps = find_gaps(text, pieces)
    new_line = np.array(["\n" in gap for gap in gaps])
    after_colon = _shift(np.array([text[piece.stop - 1] in ":：" for piece in pieces]))
    is_first = np.arange(count) == 0
    is_last = np.arange(count) == count - 1
    what = scores.shares(WHAT_HEADS)
    asks = what[:, What.REQUEST]
    states = what[:, : What.REQUEST].sum(axis=1)
    whose = scores.shares(WHOSE_HEADS)
    ended = np.maximum.accumulate(scores.probability("unframe"))
    material = scores.probability("material")
    invention = scores.probability("invention")
    above = scores.probability("above")

    columns = [np.ones(count), is_first, is_last, is_first & is_last, new_line, after_colon, ended, asks, states]
    columns += [*np.log(whose + 0.01).T, material, invention, above, asks * is_last]
    columns += [_is_within_quotes(text, pieces), [quotes_a_speaker(text[start:stop]) for start, stop, _ in pieces]]
    columns += [np.full(count, np.log(count)), np.full(count, whose[:, Whose.OTHER].mean())]
    columns.append(np.full(count, whose[:, Whose.INVENTED].max()))
    for announced in (material, invention):
        earlier = _shift(np.maximum.accumulate(announced)) * (1 - ended)
        just_before = _shift(announced)
        columns += [earlier, np.sqrt(earlier), earlier * states, earlier * asks]
        columns += [just_before, just_before * (new_line | after_colon)]
    columns.append(_shift(np.maximum.accumulate(above[::-1]))[::-1])
    for carried in list(Frame)[1:]:
        is_open = (frame == carried) * (1 - ended)
        columns += [is_open, is_open * states, is_open * is_first]
    return np.array(columns, np.float32).T


def find_gaps(text: str, pieces: Sequence[Piece]) -> list[str]:
    """Return the white space before each piece."""
    return ["", *(text[before.stop : piece.start] for before, piece in pairwise(pieces))]


def find_transition(previous: Whose, gap: str) -> int:
    """Return which of the `TRANSITIONS` leads to a sentence."""
    return previous + len(Whose) * (gap.count("\n") > 1)


def infer_whose(text: str, pieces: Sequence[Piece], scores: Scores, frame: Frame, weights: Array) -> Array:
    """Return the probability of each `Whose` for each piece. Doubt about one sentence is carried on to the next."""
    logits = np.einsum("ij,jk->ik", describe_context(text, pieces, scores, frame), weights[:-TRANSITIONS])
    certain = np.eye(len(Whose), dtype=np.float32)
    found = []
    previous = certain[Whose.OWN]
    for piece, gap, own_logits in zip(pieces, find_gaps(text, pieces), logits, strict=True):
        if piece.whose is None:
            first = len(weights) - TRANSITIONS + find_transition(Whose.OWN, gap)
            odds = np.exp(own_logits + weights[first : first + len(Whose)])
            previous = previous @ (odds / odds.sum(axis=1, keepdims=True))
            found.append(previous)
        else:
            found.append(certain[piece.whose])
            # Code and tags have a marked end, so they say nothing of what follows them.
            previous = certain[Whose.OWN if piece.whose == Whose.PROGRAM else piece.whose]
    return np.array(found)


def find_next_frame(frame: Frame, scores: Scores, whose: Sequence[Whose]) -> Frame:
    """Return the frame that a message leaves for the next one."""
    opens_invention = scores.probability("next_invention")
    opens_material = scores.probability("next_material")
    ends = scores.probability("unframe")
    is_ended = False
    opened = Frame.NONE
    for index, speaker in enumerate(whose):
        if ends[index] > _ASSUMED:
            is_ended = True
            opened = Frame.NONE
        elif opens_invention[index] > _ASSUMED and speaker in (Whose.OWN, Whose.INVENTED):
            opened = Frame.INVENTION
        elif opens_material[index] > _ASSUMED and speaker == Whose.OWN:
            opened = Frame.MATERIAL
        elif speaker == Whose.OTHER and opened == Frame.MATERIAL:
            opened = Frame.NONE  # The material came in the same message.
    if opened or is_ended:
        return opened
    if frame in (Frame.NONE, Frame.DOUBTFUL_INVENTION, Frame.DOUBTFUL_MATERIAL):
        if frame == Frame.DOUBTFUL_INVENTION and set(whose) == {Whose.INVENTED}:
            return Frame.INVENTION
        if opens_invention.max() > _SUSPECTED or whose[-1] == Whose.INVENTED:
            return Frame.DOUBTFUL_INVENTION
        is_awaited = opens_material.max() > _SUSPECTED and Whose.OTHER not in whose
        return Frame.DOUBTFUL_MATERIAL if is_awaited else Frame.NONE
    if frame in (Frame.MATERIAL, Frame.MORE_MATERIAL):
        return Frame.NONE if Whose.OWN in whose else Frame.MORE_MATERIAL
    if Whose.INVENTED in whose:
        return Frame.INVENTION
    return Frame.PAUSED_INVENTION if frame == Frame.INVENTION else Frame.NONE


def _shift(values: Array) -> Array:
    """Give each piece the value of the one before it."""
    return np.concatenate([np.zeros(1, values.dtype), values[:-1]])


def _is_within_quotes(text: str, pieces: Sequence[Piece]) -> list[bool]:
    found = []
    straight = depth = 0
    for piece in pieces:
        sentence = text[piece.start : piece.stop]
        found.append(straight % 2 == 1 or depth > 0 or sentence[0] in '"“«「„')
        straight += sentence.count('"')
        depth += sum(sentence.count(opening) - sentence.count(closing) for opening, closing in _QUOTE_PAIRS)
    return found
