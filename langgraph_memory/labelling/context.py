"""Judging each sentence again, in the light of what stands around it.

"I live in Leeds" reads the same whoever says it, and "In French" may be a rule for one task or for good. So a second
network corrects a sentence's own scores from those of its neighbours, the layout, and the frame that is open.
"""

from collections.abc import Sequence
from itertools import pairwise

from langgraph_memory.arrays import Array, np
from langgraph_memory.labelling.model import FRAME_HEADS, SUBJECT_HEADS, WHAT_HEADS, WHOSE_HEADS, Scores
from langgraph_memory.labelling.structure import Piece, ends_in_question, has_first_person, quotes_a_speaker
from langgraph_memory.labelling.values import Frame, What, Whose

CORRECTED_HEADS = [*WHOSE_HEADS, *WHAT_HEADS, *SUBJECT_HEADS, "changes", "next_material", "next_invention"]
_FORM_HEADS = [*WHOSE_HEADS, *WHAT_HEADS, *FRAME_HEADS, "changes"]
_QUOTE_PAIRS = (("“", "”"), ("«", "»"), ("「", "」"))
_SURE_LOGIT = 6
_PLAIN, _SUSPECTED = 0.8, 0.3  # probabilities
_OF_ANNOUNCED = 0.6  # the share of trust in a statement that an announcement of material takes away
_FOR_ALONE, _FOR_UNFRAMED = 4, 2  # odds
_FAR = 8  # sentences into a message
# The probability from which the next message is said in each frame, surest first.
_NEXT_FRAMES = (
    ("next_invention", 0.7, Frame.INVENTION),
    ("next_material", 0.7, Frame.MATERIAL),
    ("next_invention", 0.35, Frame.LIKELY_INVENTION),
    ("next_material", 0.35, Frame.LIKELY_MATERIAL),
    ("next_invention", 0.1, Frame.DOUBTFUL_INVENTION),
    ("next_material", 0.1, Frame.DOUBTFUL_MATERIAL),
)


def describe_message(text: str, pieces: Sequence[Piece], scores: Scores, answer: int | None) -> Array:
    """Return a row of features for each piece. `add_frame` completes them."""
    form = np.hstack([scores.probabilities(_FORM_HEADS), _describe_layout(text, pieces)])
    subjects = scores.probabilities(SUBJECT_HEADS)
    before = _shift_down(form)
    after = _shift_up(form)
    all_before = np.maximum.accumulate(before)
    all_after = np.maximum.accumulate(after[::-1])[::-1]
    whole = np.broadcast_to(form.mean(axis=0), form.shape)
    nearby_subjects = np.maximum(_shift_down(subjects), _shift_up(subjects))
    place = np.arange(len(pieces))
    own = scores.select(_FORM_HEADS).clip(-_SURE_LOGIT, _SURE_LOGIT)
    others = [scores.had_vector, place == answer, place == 0, place == place[-1], np.log1p(place.clip(max=_FAR))]
    columns = [own, form, subjects, before, after, all_before, all_after, whole, nearby_subjects, *others]
    return np.column_stack(columns).astype(np.float32)


def add_frame(features: Array, frame: Frame) -> Array:
    is_open = np.zeros((len(features), len(Frame)), np.float32)
    is_open[:, frame] = 1
    return np.hstack([features, is_open])


def settle_whose(text: str, pieces: Sequence[Piece], scores: Scores, frame: Frame) -> Array:
    """Return the probability of each `Whose` for each piece, from the corrected scores.

    What is plainly so counts for more than the network gives it: the layout, and an opening such as "Proofread this".
    """
    whose = scores.shares(WHOSE_HEADS)
    is_long = len(pieces) > _FAR  # and so more likely to be pasted
    announces = scores.probability("material") > (_SUSPECTED if is_long else _PLAIN)
    tells = scores.shares(WHAT_HEADS)[:, : What.REQUEST].sum(axis=1)
    is_material = False
    for index, (piece, gap) in enumerate(zip(pieces, _find_gaps(text, pieces), strict=True)):
        # Material runs to the end of its paragraph. The user often adds a remark of their own after that.
        is_material = index > 0 and (announces[index - 1] or (is_material and gap.count("\n") < 2))
        if piece.whose is not None:
            whose[index] = np.arange(len(Whose)) == piece.whose
        elif is_material:
            moved = whose[index, Whose.OWN] * _OF_ANNOUNCED * tells[index]
            whose[index, [Whose.OWN, Whose.OTHER]] += -moved, moved
    # With no sign of a frame, "I live in Berlin" is most likely meant, though it also serves in phrase books.
    if frame == Frame.NONE and scores.probabilities(["material", "invention", "above"]).max() < _SUSPECTED:
        whose[:, Whose.OWN] *= _FOR_ALONE if len(pieces) == 1 else _FOR_UNFRAMED
    shares: Array = whose / whose.sum(axis=1, keepdims=True)
    return shares


def find_next_frame(scores: Scores) -> Frame:
    """Return the frame that a message leaves for the next one, from the corrected scores of its last sentence."""
    found = (frame for head, least, frame in _NEXT_FRAMES if scores.probability(head)[-1] >= least)
    frame = next(found, Frame.NONE)
    is_ended = scores.probability("unframe").max() > _PLAIN
    return Frame.NONE if is_ended and frame not in (Frame.INVENTION, Frame.MATERIAL) else frame


def _find_gaps(text: str, pieces: Sequence[Piece]) -> list[str]:
    """Return the white space before each piece."""
    return ["", *(text[before.stop : piece.start] for before, piece in pairwise(pieces))]


def _describe_layout(text: str, pieces: Sequence[Piece]) -> Array:
    gaps = _find_gaps(text, pieces)
    rows = []
    for piece, gap, is_quoted in zip(pieces, gaps, _is_within_quotes(text, pieces), strict=True):
        sentence = text[piece.start : piece.stop]
        breaks = ["\n" in gap, gap.count("\n") > 1]
        ending = [sentence[-1] in ":：", ends_in_question(sentence), sentence[-1].isalnum()]
        voice = [is_quoted, quotes_a_speaker(sentence), has_first_person(sentence), sentence[0].islower()]
        settled = [piece.whose == Whose.OTHER, piece.whose == Whose.PROGRAM]
        rows.append([*breaks, *ending, *voice, *settled, min(len(sentence), 200) / 200])
    return np.array(rows, np.float32)


def _shift_down(rows: Array) -> Array:
    """Give each piece the row of the one before it."""
    return np.vstack([np.zeros_like(rows[:1]), rows[:-1]])


def _shift_up(rows: Array) -> Array:
    return _shift_down(rows[::-1])[::-1]


def _is_within_quotes(text: str, pieces: Sequence[Piece]) -> list[bool]:
    found = []
    straight = depth = 0
    for piece in pieces:
        sentence = text[piece.start : piece.stop]
        found.append(straight % 2 == 1 or depth > 0 or sentence[0] in '"“«「„')
        straight += sentence.count('"')
        depth += sum(sentence.count(opening) - sentence.count(closing) for opening, closing in _QUOTE_PAIRS)
    return found
